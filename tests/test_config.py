from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcrs_spark.config import itemset_file
from hcrs_spark.config.loading import load
from hcrs_spark.errors import InputError
from tests.conftest import ROOT

MINIMAL = "input: {path: in}\noutput: {path: out}\nsensitive: {path: s.txt}\nmin_support: 0.07\n"
SECTIONS = {"input", "output", "sensitive"}


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        path = tmp_path / "conf.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, overrides, SECTIONS)

    return read


def test_the_shipped_config_is_valid():
    assert load(ROOT / "conf/prod.yaml", [], SECTIONS).algorithm == "hcrs+"


@pytest.mark.parametrize("support", ["0.07", "7%", "7 %", "7e-2"])
def test_min_count_is_exact(read, support):
    assert read(MINIMAL, f"min_support={support}").min_count_of(100) == 7


def test_all_errors_come_together_with_the_nearest_keys(read):
    with pytest.raises(InputError) as error:
        read("input: {pth: x}\nmin_suport: 1\ndisclosure: 2\noverwrite: true\nalgorithm: best\n")
    for part in (
        "input.pth: unknown key; did you mean input.path?",
        "did you mean min_support?",
        "did you mean output.overwrite?",
        "disclosure: must be",
        "algorithm:",
        "set output.path",
        "set sensitive.path",
    ):
        assert part in str(error.value)


def test_items_stay_as_typed(read):
    config = read(MINIMAL, "sensitive.itemsets=[[no, 007], [1.50, null, 2020-01-01]]")
    assert [each.items for each in config.sensitive.itemsets] == [
        ["no", "007"],
        ["1.50", "null", "2020-01-01"],
    ]
    assert config.sensitive.path == "s.txt"


def test_set_reaches_every_kind_of_key(read):
    config = read(
        MINIMAL,
        "min_count=5",
        "output.overwrite=true",
        "input.separator=\\t",
        "input.id=[a, b]",
        "input.options.fs.x=1",
        "spark.spark.executor.memory=2g",
        "spark.executor.cores=3",
    )
    assert (config.min_count, config.min_support, config.output.overwrite) == (5, None, True)
    assert (config.input.separator, config.input.id) == ("\t", ["a", "b"])
    assert config.input.options == {"fs.x": "1"}
    assert config.spark == {"spark.executor.memory": "2g", "spark.executor.cores": "3"}


@pytest.mark.parametrize(
    "broken",
    [
        "itemsets: [[MARK1, MARK2]",
        "itemsets: [MARK1, MARK2]",
        "itemsets: [{MARK1, MARK2}]",
        "itemsets: [[MARK1, [MARK2]]]",
        "itemsets: [[MARK1, MARK2]]\n  itemsets: [[c]]",
        "itemsets: [[*MARK1, *MARK2]]",
        "MARK1 MARK2:",
        "MARK1 MARK2: 0.3",
    ],
)
def test_a_broken_list_is_refused_without_being_quoted(read, broken):
    with pytest.raises(InputError) as error:
        read(MINIMAL.replace("sensitive: {path: s.txt}", f"sensitive:\n  {broken}"))
    assert "MARK2" not in str(error.value)


def test_set_keeps_a_section_written_in_short(read):
    config = read(MINIMAL + "protect: p.txt\n", "protect.encoding=cp1252")
    assert (config.protect.path, config.protect.encoding) == ("p.txt", "cp1252")


def test_a_config_saved_on_windows(read):
    assert read(MINIMAL.replace("\n", "\r\n").encode("utf-8-sig")) == read(MINIMAL)
    assert read(MINIMAL.encode("utf-16")) == read(MINIMAL)


@pytest.mark.parametrize(
    ("text", "separator", "expected"),
    [
        ("\ufeffa b\r\n\r\n  c\td \r\n", " ", [["a", "b"], ["c", "d"]]),
        ("# why\na b # because\n#tag c\n", " ", [["a", "b"], ["#tag", "c"]]),
        ('"whole milk" x #SUP: 4\n', " ", [["whole milk", "x"]]),
        ('size # 2, "a,b",,\n', ",", [["size # 2", "a,b"]]),
        ("a::b\n", "::", [["a", "b"]]),
    ],
)
def test_list_files(text, separator, expected):
    assert [each.items for each in itemset_file.parse(text, separator, "s")] == expected


def test_a_disclosure_for_one_line():
    first, second = itemset_file.parse("a b #SUP: 3 #DISCLOSURE: 30%\nc d\n", " ", "s")
    assert (first.disclosure, second.disclosure) == (Fraction(3, 10), None)
    with pytest.raises(InputError, match="s, line 2: disclosure must be"):
        itemset_file.parse("a\nb #DISCLOSURE: lots", " ", "s")


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_exports_read_back_and_stay_text(separator):
    itemsets = [["=1+1", "'=x", "-2", "@a"], ['5" nail', "a, b", "#", "x #SUP: 1"]]
    listed = [(items, 3) for items in itemsets]
    table = "".join(itemset_file.as_table(listed, 4))
    assert "3,'=1+1,''=x,'-2,'@a\n" in table
    for text in (table, "".join(itemset_file.as_lines(listed, separator))):
        assert [each.items for each in itemset_file.parse(text, separator, "s")] == itemsets


NAMES = st.lists(
    st.sampled_from([*"ab,;|:\"#'=@ \t\r\n", " #SUP: 1", "support", "item 1"]), min_size=1
)


@settings(max_examples=200)
@given(
    st.lists(
        st.lists(NAMES.map(lambda n: "".join(n).strip()).filter(bool), min_size=1), min_size=1
    ),
    st.sampled_from([" ", ",", ";", "|", "::", "\t", "guessed", "table"]),
)
def test_any_export_reads_back_as_itself(itemsets, form):
    listed = [(items, 3) for items in itemsets]
    if form == "table":
        text = "".join(itemset_file.as_table(listed, max(map(len, itemsets))))
    else:
        text = "".join(itemset_file.as_lines(listed, form.replace("guessed", "\t")))
    separator = itemset_file.guess_separator(text, ":") if form in ("guessed", "table") else form
    assert [each.items for each in itemset_file.parse(text, separator, "s")] == itemsets


@pytest.mark.parametrize("assignment", ["sensitive.path=more.txt", "sensitive=more.txt"])
def test_setting_a_list_file_keeps_the_inline_itemsets(read, assignment):
    config = read(MINIMAL.replace("{path: s.txt}", "[[a, b]]"), assignment)
    assert (config.sensitive.path, len(config.sensitive.itemsets)) == ("more.txt", 1)


def test_a_table_cannot_be_written_to_a_path_of_its_own(read):
    with pytest.raises(InputError, match=r"output\.options\.path"):
        read(MINIMAL, "output.table=t", "output.options.PATH=/partner")
