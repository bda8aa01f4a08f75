"""What a Parquet schema declares besides its types: instants, required fields and comments."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from hcrs_spark.data.arrow import plain_type

COMMENT_KEYS = (b"comment", b"description", b"doc")
# Spark keeps its schema, with the comments, in the file's metadata, and ignores Arrow's.
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_FIELD_KEY = b"spark_field"  # ours, and only in memory: that schema's entry for one field


def _map_children(field: pa.Field, function: Callable[[int, pa.Field], pa.Field]) -> pa.Field:
    """`function` takes each child's index and field, in the order of Parquet's leaf columns."""
    types, kind = pa.types, field.type
    if types.is_struct(kind):
        return field.with_type(pa.struct([function(*each) for each in enumerate(kind)]))
    if types.is_map(kind):
        return field.with_type(pa.map_(function(0, kind.key_field), function(1, kind.item_field)))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(function(0, kind.value_field)))
    return field


def mark_instants(field: pa.Field, is_instant: Iterator[bool]) -> pa.Field:
    """Give a zone to the leaves, at any depth, for which `is_instant` yields True."""
    if pa.types.is_nested(field.type):
        return _map_children(field, lambda _, child: mark_instants(child, is_instant))
    storage = getattr(field.type, "storage_type", field.type)
    if pa.types.is_nested(storage):  # an extension type over several leaves
        mark_instants(field.with_type(storage), is_instant)
        return field
    return field.with_type(pa.timestamp("us", "UTC")) if next(is_instant) else field


def read_spark_comments(schema: pa.Schema) -> dict[str, dict[str, object]]:
    """By column name: Spark's description of it, with no metadata but its comment."""

    def keep_only_comment(node: dict[str, object]) -> dict[str, object]:
        if isinstance(metadata := node.get("metadata"), dict):
            node["metadata"] = {key: value for key, value in metadata.items() if key == "comment"}
        return node

    with suppress(KeyError, TypeError, ValueError):
        described = json.loads(schema.metadata[SPARK_SCHEMA_KEY], object_hook=keep_only_comment)
        return {field["name"]: field for field in described["fields"]}
    return {}


def keep_comment(field: pa.Field, spark_field: dict[str, object] | None = None) -> pa.Field:
    """Drop all other metadata, which may hold statistics or the names of items."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key in COMMENT_KEYS}
    if spark_field:
        metadata[SPARK_FIELD_KEY] = json.dumps(spark_field).encode()
    field = _map_children(field, lambda _, child: keep_comment(child))
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def find_common_fields(schemas: Sequence[pa.Schema], keep_required: bool) -> list[pa.Field]:
    """The fields of the first schema that all the others have too, apart from their comments."""
    distinct = list(dict.fromkeys(schemas))
    common = [f for f in distinct[0] if all(any(map(f.equals, other)) for other in distinct[1:])]
    return common if keep_required else [field.with_nullable(True) for field in common]


def apply_declarations(released: pa.Schema, declared: Sequence[pa.Field]) -> pa.Schema:
    """`released`, with the nullability and the comments that the source declares."""
    by_name = {field.name: field for field in declared}
    fields = [_declare(field, by_name.get(field.name, field)) for field in released]
    spark_fields = [(field.metadata or {}).get(SPARK_FIELD_KEY, b"") for field in fields]
    schema = pa.schema(keep_comment(field) for field in fields)
    if not all(spark_fields) or not any(b'"comment"' in each for each in spark_fields):
        return schema
    described = [
        json.loads(text) | {"nullable": f.nullable} for text, f in zip(spark_fields, fields)
    ]
    return schema.with_metadata(
        {SPARK_SCHEMA_KEY: json.dumps({"type": "struct", "fields": described})}
    )


def _declare(field: pa.Field, source: pa.Field) -> pa.Field:
    if plain_type(source.type) != plain_type(field.type):
        return field
    kind = source.type
    is_map = pa.types.is_map(kind)
    children = (
        [kind.key_field, kind.item_field] if is_map else [*map(kind.field, range(kind.num_fields))]
    )
    field = _map_children(field, lambda index, child: _declare(child, children[index]))
    return field.with_nullable(source.nullable).with_metadata(source.metadata or {})
