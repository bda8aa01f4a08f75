"""spark-submit jobs/sanitize.py --conf conf/prod.yaml [--set key=value ...] [--dry-run]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # spark-submit starts the node's python3 by default, which may be unable to parse the package.
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(
            f"hcrs: error: {sys.executable} is Python {sys.version.split()[0]}; 3.14 or later is "
            "required. Set PYSPARK_DRIVER_PYTHON and PYSPARK_PYTHON. See docs/deployment.md."
        )
    # spark-submit puts jobs/ on the path, not the checkout. Databricks sets no __file__.
    if script := globals().get("__file__"):
        sys.path.append(str(Path(script).resolve().parents[1]))
    from hcrs_spark.cli import main

    # Databricks takes any call of exit for a failure.
    if status := main(["sanitize", *sys.argv[1:]]):
        sys.exit(status)
