"""What earlier versions stored must still open. The files in tests/stored are never edited."""

import json
import shutil

import pytest

from hcrs_spark.report.page import render
from tests.conftest import ROOT


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/stored/[0-9]*")), ids=lambda p: p.name)
def test_config_list_report_and_release(here, stored):
    shutil.copytree(stored, here.folder, dirs_exist_ok=True)
    report, rows = json.loads((stored / "report.json").read_text()), here.text
    assert report["fingerprint"] in render(report)
    here.write("audit/report.json", json.dumps(report))
    assert here.run("verify") == 0
    assert here.report["fingerprint"] == report["fingerprint"]
    assert here.run("sanitize", "--set", "output.overwrite=true", "disclosure=0") == 0
    assert here.text == rows
    kept = here.folder / "audit/releases/earlier/report.json"
    assert json.loads(kept.read_text()) == report


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/history-*")), ids=lambda p: p.name
)
def test_history(here, stored):
    shutil.copytree(stored, here.folder, dirs_exist_ok=True)
    assert here.run("sanitize", "--set", "algorithm=maxfia", "seed=1") == 0
    assert here.report["history"]["new"] == 0
    assert here.text == (stored / "released.csv").read_text()
