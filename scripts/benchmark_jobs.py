"""Programs that the benchmarks time beside the job, on a session with none of its settings."""

import sys
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession


def copy(rows: DataFrame, output: str, format: str = "parquet") -> None:
    rows.write.mode("overwrite").options(header=format == "csv").save(output, format)


def fpgrowth(baskets: DataFrame, support: str) -> None:
    from pyspark.ml.fpm import FPGrowth

    cores = baskets.sparkSession.sparkContext.defaultParallelism
    model = FPGrowth(minSupport=float(support), numPartitions=cores).fit(baskets.cache())
    print(model.freqItemsets.count(), "frequent itemsets")


def prefixspan(visits: DataFrame, support: str) -> None:
    from pyspark.ml.fpm import PrefixSpan

    steps = visits.selectExpr("transform(items, item -> array(item)) AS sequence").cache()
    miner = PrefixSpan(minSupport=float(support), maxPatternLength=200)
    print(miner.findFrequentSequentialPatterns(steps).count(), "frequent sequences")


def library(baskets: DataFrame, secrets: str, support: str, output: str) -> None:
    from hcrs_spark import sanitize

    result = sanitize(baskets, map(str.split, Path(secrets).read_text().splitlines()), support)
    copy(result.df, output)
    for stage, seconds in result.report["seconds"].items():
        print(f"hcrs: {stage} {seconds:.1f} s")


def job(*arguments: str) -> None:
    """On a session that it has not started, the job keeps its blocks in Spark, as on a cluster."""
    from hcrs_spark.cli import main
    from hcrs_spark.engines.spark.session import DEFAULTS, LOCAL_DEFAULTS

    SparkSession.builder.config(map={**DEFAULTS, **LOCAL_DEFAULTS}).getOrCreate()
    sys.exit(main(["sanitize", *arguments]))


if __name__ == "__main__":
    program, path, *arguments = sys.argv[1:]
    if program == "job":
        job(path, *arguments)
    builder = SparkSession.builder.config("spark.log.level", "ERROR")
    if program == "library":
        builder = builder.config("spark.driver.memory", "4g")
    format = min(Path(path).iterdir()).suffix[1:]
    reader = builder.getOrCreate().read.options(header=True)
    # Baskets in a CSV are ragged, so Spark can only take them as lines.
    format = "text" if Path(path).name.startswith("csv") else format
    reader = reader.schema("items array<long>") if format == "json" else reader
    globals()[program](reader.load(path, format), *arguments, *[format] * (program == "copy"))
