import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.fs
import pytest
import yaml

from tests.conftest import ROOT

MARKERS = ["/offers/stay", "/account/cancel", "/pricing/enterprise", "/compare/rivals"]
JOB = ROOT / "jobs/sanitize.py"
OLD_PYTHON_BIN = ROOT / ".venv-worker/bin"  # Python 3.11; see scripts/test-deployment
OLD = "disclosure=1"
SOURCE = (ROOT / "conf/sample/clicks.dat").read_text()
WAITS_AFTER = """
import re, sys, time
from hcrs_spark.cli import main
from hcrs_spark.engines.filesystem import LocalFileSystem
from hcrs_spark.engines.s3 import Bucket
from hcrs_spark.progress import Clock
from pathlib import Path

def waiting(function):
    def call(self, *arguments, **options):
        function(self, *arguments, **options)
        if any(re.search({ending!r} + "$", str(argument)) for argument in arguments[:2]):
            Path("waiting").touch()
            while Path("waiting").exists():
                time.sleep(0.05)
    return call

Clock.done, LocalFileSystem.rename = waiting(Clock.done), waiting(LocalFileSystem.rename)
Bucket.rename = waiting(Bucket.rename)
sys.exit(main(["sanitize", *sys.argv[1:]]))
"""


def environment(*folders, **more):
    """No trace of the test's own Spark, and `folders` first on the path."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "SPARK_HOME"))}
    path = os.pathsep.join(
        [*map(str, folders or [Path(sys.executable).parent]), os.environ["PATH"]]
    )
    # Short runs end before Java's optimising compiler pays off.
    inherited["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1"
    return {**inherited, "PATH": path, **{key: str(value) for key, value in more.items()}}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_running(process):
    """An orphan may stay a zombie for long."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process):
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        wait_until(lambda: not any(map(is_running, family)))
        if isinstance(process, psutil.Popen):
            process.wait(20)


def descendants(process, word):
    """Those with `word` on their command line; the launch scripts leave zombies too."""
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] if word in " ".join(child.cmdline()) else []
    return found


def rows_of(release):
    """What a reader who waits for _SUCCESS gets."""
    if not (release / "_SUCCESS").exists():
        return None
    return "".join(part.read_text() for part in sorted(release.glob("part-*")))


def hides_the_secrets(text):
    secrets = [set(line.split()) for line in (ROOT / "conf/sample/secrets.txt").open()]
    rows = [set(line.split()) for line in text.splitlines()]
    return len(rows) >= 2000 and not any(secret <= row for secret in secrets for row in rows)


class Site:
    """A folder outside the checkout with a config for the sample, and the processes run in it."""

    def __init__(self, folder):
        self.folder, self.release, self.log = folder, folder / "out/release", folder / "job.log"
        self.processes = []
        config = {
            "input": {"path": str(ROOT / "conf/sample/clicks.dat")},
            "output": {"path": str(self.release), "overwrite": True},
            "sensitive": {"path": str(ROOT / "conf/sample/secrets.txt")},
            "min_support": "1%",
            "disclosure": 0,
            "history": "none",
        }
        (folder / "conf.yaml").write_text(yaml.safe_dump(config))

    def command(self, *settings, job=JOB, options=("--master", "local[2]")):
        overrides = ["--set", *settings] if settings else []
        return ["spark-submit", *options, job, "--conf", "conf.yaml", *overrides]

    def embedded(self, *settings, job=None):
        program = [sys.executable, job] if job else ["hcrs", "sanitize"]
        return [*program, "--conf", "conf.yaml", *(["--set", *settings] if settings else [])]

    def start(self, command, env=None, log=None):
        with (log or self.log).open("w") as output:
            process = psutil.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=env or environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.processes.append(process)
        return process

    def run(self, command, status=0, env=None):
        assert self.start(command, env).wait(400) == status, self.log.read_text()[-5000:]
        return self.log.read_text()

    def wait_for_stage(self, stage):
        wait_until(lambda: f"hcrs: {stage} " in self.log.read_text(), 300)


def paused(site, ending, on_spark=False, **variables):
    """A run that waits after a stage, or after a rename, whose name ends with this pattern."""
    (job := site.folder / "waits.py").write_text(WAITS_AFTER.format(ending=ending))
    (site.folder / "waiting").unlink(missing_ok=True)
    (site.folder / "tmp").mkdir(exist_ok=True)
    command = site.command(job=job) if on_spark else site.embedded("limits.memory_mb=0", job=job)
    process = site.start(command, environment(TMPDIR=site.folder / "tmp", **variables))
    wait_until((site.folder / "waiting").exists)
    return process


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    for process in site.processes:
        kill(process)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """MinIO on loopback. Gives the environment of its clients."""
    site, address = Site(tmp_path_factory.mktemp("s3")), f"127.0.0.1:{free_port()}"
    user, password = "tester", "HUSH-password"
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "BROWSER": "off", "UPDATE": "off"}
    settings |= {"CALLHOME_ENABLE": "off"}
    command = [ROOT / ".venv-s3/bin/minio", "server", "--address", address, "--certs-dir", "certs"]
    server = site.start(
        [*command, "data"], environment(**{f"MINIO_{k}": v for k, v in settings.items()})
    )
    try:
        wait_until(lambda: "API: " in site.log.read_text(), 60)
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        kill(server)


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A new bucket. This process and its children know no other store."""
    for key in [key for key in os.environ if key.startswith("AWS_")]:
        monkeypatch.delenv(key)
    for key, value in s3_server.items():
        monkeypatch.setenv(key, value)
    store = pyarrow.fs.S3FileSystem(
        endpoint_override=s3_server["AWS_ENDPOINT_URL"],
        region=s3_server["AWS_REGION"],
        allow_bucket_creation=True,
    )
    store.create_dir(name := uuid.uuid4().hex)
    return S3Bucket(store, name)


class S3Bucket:
    """What a reader sees who does not use our code."""

    def __init__(self, store, name):
        self.store, self.url = pyarrow.fs.SubTreeFileSystem(name, store), f"s3://{name}"

    def write(self, key, content):
        with self.store.open_output_stream(key, compression=None) as stream:
            stream.write(content if isinstance(content, bytes) else content.encode())

    def read(self, key):
        with self.store.open_input_stream(key) as stream:
            return stream.read().decode()

    def keys(self, folder):
        selector = pyarrow.fs.FileSelector(folder, allow_not_found=True, recursive=True)
        return sorted(entry.path for entry in self.store.get_file_info(selector) if entry.is_file)

    def rows_of(self, release):
        if f"{release}/_SUCCESS" not in (keys := self.keys(release)):
            return None
        return "".join(self.read(key) for key in keys if "/part-" in key)
