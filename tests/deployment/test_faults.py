import json
import shutil
import signal
import stat
from pathlib import Path

import pytest

from tests.deployment.conftest import (
    OLD,
    SOURCE,
    environment,
    hides_the_secrets,
    kill,
    paused,
    rows_of,
    wait_until,
)

pytestmark = pytest.mark.deployment


def only_the_release_is_left(site):
    return [path.name for path in site.release.parent.iterdir()] == ["release"]


def test_driver_killed_at_each_stage(site):
    site.run(site.embedded())
    expected = rows_of(site.release)
    site.run(site.embedded(OLD))
    for stage in ("start", "read", "encode", "mine", "plan", "rewrite", "write", "verify"):
        kill(paused(site, stage))
        assert rows_of(site.release) == SOURCE, stage
        assert not list((site.folder / "tmp").iterdir())
    site.run(site.embedded())
    assert rows_of(site.release) == expected
    assert hides_the_secrets(expected)
    assert only_the_release_is_left(site)


@pytest.mark.parametrize("ending", ["/undo", "/previous", "/staged"])
def test_driver_killed_while_it_publishes(site, ending):
    site.run(site.embedded(OLD))
    kill(paused(site, ending))
    assert rows_of(site.release) is None
    # Even a rerun that gets no further than its checks puts the old release back.
    site.run(site.embedded("output.overwrite=false"), status=2)
    assert rows_of(site.release) == SOURCE
    assert json.loads((site.folder / "audit/report.json").read_text())["verdict"] == "failed"
    assert only_the_release_is_left(site)


def test_sparks_scratch_is_private_and_cleared_by_the_next_run(site):
    site.run(site.embedded(OLD))
    kill(paused(site, "write", on_spark=True))
    (scratch,) = (site.folder / "tmp").iterdir()
    assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert list(scratch.glob("blockmgr-*"))
    assert rows_of(site.release) == SOURCE
    log = site.run(site.command(), env=environment(TMPDIR=site.folder / "tmp"))
    assert not list((site.folder / "tmp").iterdir())
    assert hides_the_secrets(rows_of(site.release))
    assert only_the_release_is_left(site)
    progress = log[log.index("hcrs: ") : log.index("Released")].splitlines()
    assert all(line.startswith("hcrs: ") for line in progress)


@pytest.mark.parametrize("target", ["command", "spark-submit", "its group"])
def test_sigterm_cleans_up_and_says_so(site, target):
    site.run(site.embedded(OLD))
    process = paused(site, "write", on_spark=target != "command")
    family = [process, *process.children(recursive=True)]
    for member in family[::-1] if target == "its group" else [process]:
        member.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM
    wait_until(
        lambda: only_the_release_is_left(site) and not list((site.folder / "tmp").iterdir()), 30
    )
    assert rows_of(site.release) == SOURCE
    assert "SIGTERM" in site.log.read_text()


def test_two_runs_aimed_at_one_output(site):
    first = paused(site, "read")
    second = site.start(site.embedded(OLD), log=site.folder / "second.log")
    assert second.wait(300) == 1
    (site.folder / "waiting").unlink()
    assert first.wait(300) == 0
    assert "Another run is writing this output" in (site.folder / "second.log").read_text()
    assert hides_the_secrets(rows_of(site.release))


def test_a_full_disk(site):
    out = site.release.parent
    out.mkdir()
    mount = f"mount -t tmpfs -o size=1m none {out} && touch ready && sleep 900"
    holder = site.start(["unshare", "-rm", "sh", "-c", mount], log=site.folder / "mount.log")
    wait_until((site.folder / "ready").exists, 10)
    inside = ["nsenter", "-t", holder.pid, "-U", "-m", "--preserve-credentials", "-w"]
    disk = Path(f"/proc/{holder.pid}/root{out}")
    site.run([*inside, *site.embedded(OLD)])
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 40_000))
    for command in (site.embedded(), site.command()):
        log = site.run([*inside, *command], status=1)
        assert "hcrs: error: A disk is full" in log
        assert len(log.splitlines()) < 15
        assert rows_of(disk / "release") == SOURCE
    (disk / "filler").unlink()
    site.run([*inside, *site.embedded()])
    assert hides_the_secrets(rows_of(disk / "release"))
    assert [path.name for path in disk.iterdir()] == ["release"]
