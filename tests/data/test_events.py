import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from hcrs_spark.data.columns import CHECK, KEY
from hcrs_spark.data.layouts.events import Events, grouped


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 1)), min_size=1), st.integers(1, 200))
def test_transactions_stay_whole_and_apart_when_keys_collide(ids, size):
    keys, checks = zip(*ids)
    batch = pa.record_batch({KEY: keys, CHECK: checks, "row": range(len(ids))})
    layout, found = Events("row"), []
    for part in grouped(batch, size):
        cells = layout.cells(part)
        rows = pa.LargeListArray.from_arrays(cells.offsets, cells.values)
        found += map(sorted, rows.to_pylist())
    assert found == [[n for n, own in enumerate(ids) if own == each] for each in sorted(set(ids))]
