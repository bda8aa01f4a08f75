import gzip
import json
import re
import stat

import pytest

from tests.conftest import ROOT

DATA = "a b c\na b d\na b\na c\na c\nb d\nb d\n"
RELEASED = "a c\nb d\nb\na c\na c\nb d\nb d\n"


@pytest.fixture
def data(here):
    return here.write("clicks.dat", DATA).name


def test_the_sample_runs_with_the_shipped_config(here):
    (here.folder / "conf").symlink_to(ROOT / "conf")
    here.write("conf.yaml", (ROOT / "conf/prod.yaml").read_text())
    assert here.run() == 0
    assert here.out.startswith("Released")
    assert (
        here.report["sensitive_still_significant"] == here.report["item_loss"]["over_budget"] == 0
    )
    assert len(here.text.splitlines()) == here.report["transactions"]
    assert ("Warning" in here.out) == (here.report["exposure"]["found"] > 0.25)
    assert not re.search("/offers/stay|/contact-sales", here.out + here.err)


def test_a_run_leaves_the_release_and_a_private_report(here, data):
    here.sanitize(data)
    assert here.text == RELEASED
    assert sorted(path.name[:4] for path in here.release.iterdir()) == ["_SUC", "part"]
    assert sorted(p.name for p in here.folder.iterdir()) == ["audit", data, "conf.yaml", "release"]
    for name in ("report.json", "report.html"):
        assert stat.S_IMODE((here.folder / "audit" / name).stat().st_mode) == 0o600
    assert set(here.report["seconds"]) >= {"read", "mine", "plan", "rewrite", "verify"}


def test_a_dry_run_gives_the_figures_and_no_release(here, data):
    here.configure(data)
    assert here.run("sanitize", "--dry-run", "--set", "disclosure=0.7") == 0
    assert not here.release.exists()
    assert (here.report["deleted_items"], here.report["hiding_failure"]) == (1, 1)
    assert "1 of 1 sensitive itemsets are still frequent" in here.out


def test_rows_keep_the_order_of_the_files_and_their_splits(here, monkeypatch):
    sizes = {"0.dat": 30, "1 x.dat.gz": 900, "2/more.dat": 3, "3.dat": 2500}
    expected = []
    for name, size in sizes.items():
        text = "".join(f"a b {name[0]}-{number}\n" for number in range(size))
        here.write(f"in/{name}", gzip.compress(text.encode()) if "gz" in name else text)
        expected += [line.removeprefix("a ") for line in text.splitlines()]
    monkeypatch.setattr("hcrs_spark.engines.file_access.SMALLEST_PARTITION", 1000)
    monkeypatch.setattr("hcrs_spark.engines.file_access.LARGEST_PARTITION", 3000)
    here.sanitize("in", never_delete=["b"])
    assert here.text.splitlines() == expected


def test_overwrite_replaces_an_earlier_release_only(here, data):
    here.sanitize(data)
    assert here.run() == 2
    assert "output.overwrite" in here.err
    assert here.run("sanitize", "--set", "output.overwrite=true", "disclosure=1") == 0
    assert here.text == DATA
    here.write("release/notes.txt", "mine")
    assert here.run("sanitize", "--set", "output.overwrite=true") == 2
    assert "notes.txt" in here.err


def test_overwrite_spares_another_spark_jobs_output(here, data):
    here.write("release/part-00000.txt", "theirs")
    here.write("release/_SUCCESS", "")
    here.configure(data, output={"overwrite": True})
    assert (here.run(), here.text) == (2, "theirs")


def test_too_high_a_loss_fails_and_keeps_the_old_release(here, data):
    here.sanitize(data)
    settings = ["output.overwrite=true", "max_misses_cost=1%", "sensitive.itemsets=[[a]]"]
    assert here.run("sanitize", "--set", *settings) == 3
    assert (here.text, here.report["verdict"]) == (RELEASED, "failed")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": {"path": "in/out"}}, "output.path overlaps the input"),
        ({"output": {"path": "link"}}, "output.path overlaps the input"),
        ({"input": {"path": "*"}}, "overlaps the input"),
        ({"report": {"path": "release/audit"}}, "output.path and report.path overlap"),
        ({"report": {"path": "in/audit"}}, "report.path overlaps the input"),
        ({"sensitive": {"path": "in/clicks.dat"}}, "would be released as data"),
        ({"input": {"path": "nowhere"}}, "does not exist"),
        ({"input": {"path": "empty.txt"}}, "The input is empty"),
        ({"input": {"path": "blank.txt"}}, "The input is empty"),
        ({"sensitive": {"path": "blank.txt"}}, "The sensitive list is empty"),
        ({"sensitive": {"path": "nowhere.txt"}}, "does not exist"),
        ({"sensitive": {"itemsets": [["a"], ["b", "milc"]]}}, "itemset 2.*'milc'.*mean 'milk'"),
        ({"sensitive": {"itemsets": [["a,b"]], "allow_absent": True}}, "may be several"),
        ({"sensitive": {"itemsets": [["a+b"]]}}, "may be several"),
        ({"sensitive": "a b"}, "the file does not exist"),
        ({"limits": {"max_itemsets": 3}}, r"min_count: \d would work"),
        ({"input": {"format": "parquet"}}, "not in the format"),
        ({"input": {"format": "delta"}, "engine": "local"}, "engine: spark"),
        ({"input": {"options": {"wholetext": True}}}, "input.options.wholetext"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(here, keys, message):
    here.write("in/clicks.dat", DATA + "milk\n")
    here.write("empty.txt", "")
    here.write("blank.txt", "\n \n")
    (here.folder / "link").symlink_to("in")
    assert re.search(message, here.refusal("in", **keys))
    assert (here.folder / "in/clicks.dat").read_text() == DATA + "milk\n"


def test_absent_items_can_be_allowed(here, data):
    here.sanitize(data, sensitive={"itemsets": [["a", "b"], ["a", "z"]], "allow_absent": True})
    assert here.text == RELEASED
    assert "1 of 2 sensitive itemsets do not occur" in here.out


@pytest.mark.parametrize("export", ["found.txt", "found.csv"])
def test_the_export_of_mine_is_a_sensitive_list(here, export):
    here.write("in.csv", "whole milk,=1+1,c\n" * 3 + "c,d\n" * 2)
    here.configure("in.csv")
    assert (
        here.run(
            "mine", "--item", "=1+1", "--min-length", "2", "--max-length", "2", "--export", export
        )
        == 0
    )
    report = here.sanitize("in.csv", sensitive={"path": export})
    assert sorted(row["items"] for row in report["sensitive"]) == [
        ["=1+1", "c"],
        ["=1+1", "whole milk"],
    ]
    assert here.run("mine", "--export", export) == 2


def test_mine_lists_the_most_frequent_first(here):
    here.configure(here.write("in.dat", "a b\na c\n" * 2 + "c a\n").name)
    assert here.run("mine", "--min-length", "2", "--top", "1") == 0
    assert here.out == "a c #SUP: 3\n"


def test_verify_gives_the_figures_of_the_run(here, data):
    made = here.sanitize(data)
    assert here.run("verify") == 0
    for key in ("misses", "deleted_items", "fingerprint", "sensitive"):
        assert here.report[key] == made[key]


@pytest.mark.parametrize(
    ("spoilt", "above_target", "only_deletions", "artificial"),
    [
        (RELEASED.replace("b\n", "a b\n"), 1, True, 0),
        (RELEASED.replace("a c\n", "a c z\n"), 0, False, 4),
        (RELEASED[4:] + RELEASED[:4], 0, False, 0),
        (RELEASED[:-4], 0, False, 0),
    ],
)
def test_verify_fails_a_spoilt_release(
    here, data, spoilt, above_target, only_deletions, artificial
):
    here.write("theirs.dat", spoilt)
    here.configure(data, output={"path": "theirs.dat"})
    assert here.run("verify") == 3
    figures = [
        here.report[key] for key in ("sensitive_above_target", "only_deletions", "artificial")
    ]
    assert figures == [above_target, only_deletions, artificial]


def test_compare_writes_a_table_and_a_plot(here, data):
    here.configure(data)
    assert (
        here.run("compare", "--algorithms", "hcrs+,minfia", "--disclosures", "0,below_support") == 0
    )
    rows = [
        line.split(",") for line in (here.folder / "audit/compare.csv").read_text().splitlines()
    ]
    assert [(row[0], row[1], row[2], row[5]) for row in rows[1:4]] == [
        ("0", "hcrs+", "0", "3"),
        ("0", "minfia", "0", "3"),
        ("below_support", "hcrs+", "0", "2"),
    ]
    assert "<svg" in (here.folder / "audit/compare.svg").read_text()
    assert not here.release.exists()


def test_item_names_stay_text_in_the_page(here):
    here.write("in.dat", "<script>alert(1)</script> =1+1 c\n" * 3)
    secret = [["<script>alert(1)</script>", "=1+1"]]
    here.sanitize("in.dat", sensitive={"itemsets": secret}, report={"exposure": True})
    page = (here.folder / "audit/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "CONFIDENTIAL" in page
    assert "script" not in json.dumps(here.report["config"])
