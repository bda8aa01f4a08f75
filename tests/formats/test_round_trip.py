"""A format writes back what it has read."""

import pyarrow as pa
import pytest

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.file_dataset import open_input
from hcrs_spark.engines.local import LocalEngine

TABLE = {"layout": "events", "id": "id", "items": "item"}


@pytest.mark.parametrize(
    ("name", "spec", "text"),
    [
        ("a.dat", {}, "007 b\n\nb é\n"),
        ("a.spmf", {}, "@CONVERTED_FROM_TEXT\n@ITEM=1=ice tea\n1 2\n2\n"),
        ("a.csv", {}, 'a,"b, c"\nd\n'),
        ("a.csv", TABLE, 'id;item;price\n1;"a;""b""";2,50\n2;"two\nlines";\n'),
        ("a.tsv", TABLE, "id\titem\n01\ta b\n"),
        ("a.jsonl", {}, '{"z":1.50,"items":["a","é"],"more":{"ok":true}}\n'),
    ],
)
def test_text(tmp_path, name, spec, text):
    (tmp_path / name).write_text(text)
    source = Input(path=str(tmp_path / name), **spec)
    dataset = open_input(LocalEngine(16), source, Output(keep=["all"]))
    stream = pa.output_stream(tmp_path / "out")
    writer = dataset.format.writer(stream, dataset.description.schema)
    for piece in dataset.read(list(dataset.description.names)).collect():
        writer.write(piece.batch)
    writer.close()
    assert (tmp_path / "out").read_text() == text
