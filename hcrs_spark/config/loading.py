"""Read the YAML config and apply `--set`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from hcrs_spark.config.model import Config, as_history, as_section, validate
from hcrs_spark.errors import InputError

MAX_DEPTH, MAX_NODES = 20, 2_000_000
NULLS = ("", "~", "null")
# Setting one of these on the command line replaces the other in the file.
ALTERNATIVES = [("min_support", "min_count"), ("path", "table")]


class _TextLoader(yaml.SafeLoader):
    """Leaves every scalar as typed, so the items `no`, `007` and `1.50` survive."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        "<": yaml.SafeLoader.yaml_implicit_resolvers["<"]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                # YAML would keep the last one, and with it only half of the secrets.
                raise yaml.MarkedYAMLError(problem="a repeated key", problem_mark=key.start_mark)
            seen.add(str(key.value))
        for _, value in node.value:
            if isinstance(value, yaml.ScalarNode) and not value.style and value.value in NULLS:
                value.tag = "tag:yaml.org,2002:null"
        return super().construct_mapping(node, deep)


def _check_size(text: bytes | str, what: str) -> None:
    """From the parser's events, which need no recursion. An alias counts as what it repeats."""
    node_count, open_collections = 0, list[tuple[str | None, int]]()
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            sizes[event.anchor] = MAX_NODES  # until its end, an alias to it would be a cycle
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = node_count - start
        node_count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"{what} is nested more than {MAX_DEPTH} levels deep.")
        if node_count > MAX_NODES:
            raise InputError(
                f"{what} has more than {MAX_NODES:,} values, with its aliases expanded."
            )


def _parse(text: bytes | str, what: str) -> Any:
    try:
        _check_size(text, what)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{what} is not valid YAML{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{what} is not UTF-8 text. Save it as UTF-8.") from None


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}


def _override(raw: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError("--set takes key=value, as in --set disclosure=0.2.")
    parts = key.strip().split(".")
    structured = text.lstrip().startswith(("[", "{", '"', "'"))
    value = _parse(text, f"--set {key}") if structured else text
    if parts in (["sensitive"], ["protect"]):
        # A list file and inline itemsets add up, so setting one must not discard the other.
        raw[parts[0]] = {**as_section(raw.get(parts[0]) or {}), **as_section(value or {})}
        return
    # Spark properties and reader options have dots in their own names.
    depth = 1 if parts[0] == "spark" else 2 if parts[1:2] == ["options"] else len(parts) - 1
    sections, name = (
        (parts[:depth], ".".join(parts[depth:])) if parts[depth:] else (parts[:-1], parts[-1])
    )
    if sections == ["spark"] and not name.startswith("spark."):
        name = f"spark.{name}"
    for section in sections:
        if section in ("sensitive", "protect") and raw.get(section):
            raw[section] = as_section(raw[section])
        if section == "history" and raw.get(section):
            raw[section] = as_history(raw[section])
        if not isinstance(raw.get(section), dict):
            raw[section] = {}
        raw = raw[section]
    raw[name] = None if text in NULLS else value
    for pair in ALTERNATIVES:
        if name in pair and raw[name] is not None:
            raw.pop(pair[1 - pair.index(name)], None)


def load(path: Path, overrides: Sequence[str], required: set[str]) -> Config:
    try:
        raw = _parse(path.read_bytes(), str(path)) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if not isinstance(raw, dict):
        raise InputError(f"{path} must hold YAML keys such as input, output and sensitive.")
    return validate(assigned(raw, overrides), required)


def from_text(text: str) -> Config:
    return validate(_parse(text, "The config"), required=set())


def assigned(raw: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for assignment in overrides:
        _override(raw, assignment)
    return dict(_without_nulls(raw))
