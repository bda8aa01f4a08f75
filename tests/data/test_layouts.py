"""A layout finds the items, and deletes just those that are marked."""

import numpy as np
import pyarrow as pa
import pytest

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.roles import Description, assign_roles


@pytest.mark.parametrize(
    ("spec", "before", "after"),
    [
        ({}, {"items": [["a", "b", "a"], ["c"]]}, {"items": [["b"], ["c"]]}),
        ({"separator": "|"}, {"items": ["a|b|a", "c"]}, {"items": ["b", "c"]}),
        (
            {"items": "lines.sku"},
            {"lines": [[{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]]},
            {"lines": [[{"sku": "b", "n": 2}]]},
        ),
        ({"layout": "onehot"}, {"a": [1, 0], "b": [1, 1]}, {"a": [0, 0], "b": [1, 1]}),
        (
            {"layout": "wide"},
            {"i1": ["a", "c"], "i2": ["b", None]},
            {"i1": ["b", "c"], "i2": [None, None]},
        ),
    ],
)
def test_deleting_an_item(spec, before, after):
    batch = pa.record_batch(before)
    roles = assign_roles(Description(Input(**spec), batch.schema), Output())
    batch = batch.rename_columns(list(roles.names))
    cells = roles.layout.cells(batch)
    survey = roles.layout.survey(batch, cells)
    deleted = np.array([value == "a" for value in cells.values.to_pylist()])
    left = roles.layout.settled(survey, survey, {}).without(batch, deleted)
    assert left.rename_columns(list(before)).to_pydict() == after


def test_small_numbers_get_the_same_names_as_their_texts():
    numbers = pa.array([7, 0, 3, 7] * 50)
    for matching in (Matching(), Matching(missing=["0"], urls="path", aliases={"3": "tea"})):
        spelled = [
            [[*names.to_pylist(), ""][place] for place in places]
            for names, places in map(matching.encode, (numbers, numbers.cast(pa.string())))
        ]
        assert spelled[0] == spelled[1]
        assert set(matching.encode(numbers)[0].to_pylist()) == set(spelled[0]) - {""}
