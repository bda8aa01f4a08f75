"""The cache of compiled kernels."""

import os
import subprocess
import sys

KERNEL = """
from hcrs_spark.algorithms.jit import kernel
from example.constants import FACTOR

@kernel
def scale(value):
    return FACTOR * value
"""


def test_changed_imported_constant_recompiles_the_kernel(tmp_path):
    (package := tmp_path / "example").mkdir()
    (package / "kernels.py").write_text(KERNEL)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", "-c", "from example.kernels import scale; print(scale(7))"]
    for factor in (2, 3):
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == 7 * factor
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
