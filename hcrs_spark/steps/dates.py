"""Settle whether the dates that order the events have the day or the month first."""

from dataclasses import replace

import pyarrow.compute as pc

from hcrs_spark.data.arrow import is_text
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.times import EITHER_WAY, date_readings
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.errors import InputError


def with_dates_settled(dataset: Dataset, roles: Roles) -> Roles:
    """In a pass of its own, unless the config says it or the first rows have no such date."""
    description, column = roles.description, roles.order
    if not (column and description.spec.day_first is None and is_text(description.type_of(column))):
        return roles
    if not pc.match_substring_regex(dataset.head([column])[0], EITHER_WAY).true_count:
        return roles
    pieces = (dataset.unsplit() or dataset).read([column])
    with dataset.faults_explained():
        by_day, by_month, differing = pieces.each(lambda p: date_readings(p.batch[0])).sum()
    if differing and bool(by_day) == bool(by_month):
        raise InputError(
            "The dates of input.order do not show whether 5/1 is in January or in May. Set "
            "input.day_first: true for January, or false for May."
        )
    spec = description.spec.model_copy(update={"day_first": bool(by_day)})
    return replace(roles, description=replace(description, spec=spec))
