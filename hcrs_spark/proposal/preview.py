"""The first transactions of a dataset, as a run would read them."""

import numpy as np
import pyarrow as pa

from hcrs_spark.config.model import Config
from hcrs_spark.data.columns import ROW
from hcrs_spark.data.roles import assign_roles
from hcrs_spark.data.values import as_text
from hcrs_spark.engines.dataset import Dataset, InMemory
from hcrs_spark.steps.scan import Needs, scan


def first_transactions(dataset: Dataset, config: Config, count: int) -> list[tuple[str, list[str]]]:
    """The id, if there is one, and the items. Events past the first rows are not among them."""
    roles, description = (
        assign_roles(dataset.description, config.output, dataset.head),
        dataset.description,
    )
    head, found = dataset.head(roles.released), []
    columns = [
        head[c] if c in roles.released else pa.nulls(len(head), pa.string())
        for c in description.names
    ]
    rows = InMemory(dataset.engine, pa.table(columns, description.schema.names), description)
    for block, packed in scan(rows, roles, Needs(rows=True)).stored.both.collect():
        batch = packed.unpacked()
        names, written = [*block.names.to_pylist(), ""], block.written
        starts = written.offsets[:-1] if roles.layout.spans_rows else np.arange(len(written))
        ids = [as_text(batch[column]).take(starts).to_pylist() for column in roles.ids]
        cell_rows = batch[ROW].to_numpy() if roles.layout.spans_rows else written.owners
        for number in range(len(written)):
            own = cell_rows[written.offsets[number] : written.offsets[number + 1]]
            places = (
                written[number]
                if roles.is_ordered
                else written[number][np.argsort(own, kind="stable")]
            )
            items = [names[place] for place in places.tolist() if names[place]]
            label = ", ".join(str(column[number]) for column in ids)
            found.append((int(own.min()) if len(own) else number, label, items))
    return [(label, items) for _, label, items in sorted(found)[:count]]
