"""No kept column and no length may tell the changed transactions from the others."""

import itertools
import random

import pytest

from tests.instances import shopping

EVENTS = {"layout": "events", "id": "id", "items": "item"}
BASKETS = [list(basket) for basket in shopping(1) if basket]


def get_quantity(amount):
    return amount % 5 + 1


def write_order_lines(here, **columns):
    """Each column is a function of a transaction's amounts and a row's index."""
    rng, lines = random.Random(1), [",".join(["id", "item", "amount", *columns])]
    for number, basket in enumerate(BASKETS, 1):
        amounts = [rng.randrange(5, 400) for _ in basket]
        for index, item in enumerate(rng.sample(basket, len(basket))):
            cells = [compute(amounts, index) for compute in columns.values()]
            lines.append(",".join(map(str, [number, item, amounts[index], *cells])))
    here.write("in.csv", "\n".join(lines) + "\n")


def test_first_row_columns_fail_until_rebuilt(here):
    write_order_lines(
        here,
        status=lambda amounts, index: "" if index else ["paid", "open"][amounts[0] % 2],
        total=lambda amounts, index: "" if index else sum(amounts),
        lines=lambda amounts, index: "" if index else len(amounts),
    )
    here.configure("in.csv", input=EVENTS, output={"keep": ["amount", "status"]})
    assert here.run() in (2, 3)
    assert "'status': first_row" in here.err
    rebuild = {"status": "first_row", "total": {"sum": "amount"}, "lines": "count"}
    report = here.sanitize("in.csv", input=EVENTS, output={"keep": "amount", "rebuild": rebuild})
    assert report["deleted_items"] >= 10
    for _, rows in itertools.groupby(here.table()[1:], lambda row: row[0]):
        first, *later = rows = list(rows)
        assert first[3] and not any(cell for row in later for cell in row[3:])
        assert first[4:] == [str(sum(int(row[2]) for row in rows)), str(len(rows))]


@pytest.mark.parametrize(
    "compute",
    [
        lambda amounts, index: sum(each * get_quantity(each) for each in amounts[: index + 1]),
        lambda amounts, index: round(amounts[index] / sum(amounts), 4),
        lambda amounts, _: round(0.3 + 0.029 * sum(amounts), 2),
        lambda amounts, _: max(amounts),
    ],
    ids=["running total", "share", "fee", "maximum"],
)
def test_derived_column_is_named_without_a_formula(here, compute):
    write_order_lines(here, quantity=lambda amounts, n: get_quantity(amounts[n]), derived=compute)
    here.configure("in.csv", input=EVENTS, output={"keep": "all"})
    assert here.run() in (2, 3)
    assert "'derived'" in here.err and not here.release.exists()


def test_columns_that_depend_on_the_item_alone_are_released(here):
    prices = {"a": 13, "b": 14, "c": 15}
    baskets = [["a", "b"], ["a", "b", "c"], ["b", "c"], ["a"]] * 10
    rows = [
        f"{number},{item},{prices[item]},{prices[item] * 0.2:.2f}\n"
        for number, basket in enumerate(baskets, 1)
        for item in basket
    ]
    here.write("in.csv", "id,item,price,tax\n" + "".join(rows))
    here.sanitize("in.csv", input=EVENTS, output={"keep": "all"})
    assert all(int(price) == prices[item] for _, item, price, _ in here.table()[1:])


def test_length_field_stops_the_run(here):
    lines = (
        f"{n // 3} {n % 3} {len(basket)} {' '.join(basket)}\n" for n, basket in enumerate(BASKETS)
    )
    here.write("in.txt", "".join(lines))
    assert "counts its items" in here.refusal("in.txt")


def test_per_item_columns_of_a_wide_table_stop_the_run(here):
    width, rng = max(map(len, BASKETS)), random.Random(1)
    seconds = [f"seconds{index}" for index in range(width)]
    lines = [["id", *(f"page{index}" for index in range(width)), *seconds]]
    for number, basket in enumerate(BASKETS):
        padding = [""] * (width - len(basket))
        lines.append([number, *basket, *padding, *(rng.randrange(1, 99) for _ in basket), *padding])
    here.write("in.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))
    here.configure("in.csv", input={"layout": "wide", "id": "id"}, output={"keep": seconds})
    assert here.run() in (2, 3)
    assert "'seconds" in here.err and not here.release.exists()


def test_parallel_list_in_braces_is_filtered_in_step(here):
    def format_array(values):
        return '"{' + ",".join(map(str, values)) + '}"'

    rows = [
        f"{number},{format_array(basket)},{format_array(map(ord, basket))}\n"
        for number, basket in enumerate(BASKETS)
    ]
    here.write("in.csv", "id,items,prices\n" + "".join(rows))
    here.sanitize(
        "in.csv",
        input={"id": "id", "items": "items"},
        output={"keep": "prices", "parallel": "prices"},
    )
    assert all(items.count(",") == prices.count(",") for _, items, prices in here.table()[1:])


def test_blend_refuses_rows_of_one_length(here):
    rng = random.Random(1)
    rows = (f"{rng.choice(['a b', 'a b', 'c d', 'a d'])} {rng.choice('xy')}\n" for _ in range(200))
    here.write("in.txt", "".join(rows))
    assert "length of 3" in here.refusal("in.txt", disclosure="blend", min_count=20)
    assert here.sanitize("in.txt", disclosure=0)["sensitive"][0]["after"] == 0
