"""The library on a caller's Spark session."""

import random

import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from hcrs_spark import InputError, mine, sanitize, verify
from hcrs_spark.algorithms.xxhash import xxhash64
from hcrs_spark.config.model import Config
from hcrs_spark.data.arrow import bytes_of
from hcrs_spark.engines.local import LocalEngine
from hcrs_spark.engines.spark.session import for_job
from tests import oracle
from tests.test_library import AFTER, BEFORE, QUICK, ROWS, SECRETS

SLOW = pytest.mark.deployment
SCHEMA = "id long, items array<string>"


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(list(enumerate(map(sorted, ROWS))), SCHEMA).repartition(3).cache()


def test_worked_example_with_order_repeats_and_nulls(spark):
    source = spark.createDataFrame(list(enumerate(BEFORE)), SCHEMA)
    result = sanitize(source, [["a", "b"]], min_count=2, id="id", **QUICK)
    assert_df_equality(result.df, spark.createDataFrame(list(enumerate(AFTER)), SCHEMA))
    checked = verify(source, result.df, [["a", "b"]], min_count=2, id="id", **QUICK)
    assert checked.report["fingerprint"] == result.report["fingerprint"]


@pytest.mark.parametrize(
    "options",
    [
        {"disclosure": "blend"},
        pytest.param({"disclosure": "below_support", "algorithm": "hcrs", "id": "id"}, marks=SLOW),
        pytest.param({"disclosure": "blend", "id": "id", "search": "executors"}, marks=SLOW),
    ],
)
def test_any_partitioning_gives_the_rows_of_the_embedded_engine(frame, options):
    options = {"effort": "low", "exposure": False, **options}
    table = pa.table({"id": range(len(ROWS)), "items": list(map(sorted, ROWS))})
    expected = [
        tuple(row.values()) for row in sanitize(table, SECRETS, 0.05, **options).df.to_pylist()
    ]
    assert sorted(map(tuple, sanitize(frame, SECRETS, 0.05, **options).df.collect())) == sorted(
        expected
    )


def test_both_miners_find_the_same_itemsets(frame):
    assert mine(frame, 0.07, miner="fpgrowth") == mine(ROWS, 0.07)
    with pytest.raises(InputError, match=r"min_count: \d+ would work"):
        mine(frame, 0.07, miner="fpgrowth", limits={"max_itemsets": 9})


def test_keys_are_sparks_xxhash64_of_the_ids(spark):
    texts = ["é" * (size % 2) + "0123456789abcdefg"[size % 17] * size for size in range(80)]
    hashed = spark.createDataFrame([(text,) for text in texts]).select(F.xxhash64("_1")).collect()
    assert xxhash64(*bytes_of(pa.array(texts))).view("int64").tolist() == [key for (key,) in hashed]


@pytest.mark.filterwarnings("error:PySpark does not yet fully support pandas")
def test_sanitize_suppresses_pyspark_pandas_warning(frame):
    assert sanitize(frame, SECRETS, 0.05, **QUICK).report["verdict"] == "released"


def test_the_callers_session_is_left_as_it_was(spark, frame):
    frame.count()
    spark.conf.set("spark.sql.inMemoryColumnarStorage.batchSize", "77")
    stored = spark.sparkContext._jsc.getPersistentRDDs

    def state():
        caches = {rdd for rdd in stored() if not stored()[rdd].rdd().isLocallyCheckpointed()}
        return sorted(spark.sql("SET").collect()), caches, frame.storageLevel.useMemory

    before = state()
    sanitize(frame, SECRETS, 0.05, **QUICK)
    with pytest.raises(InputError):
        sanitize(frame, [["nowhere"]], 0.05)
    assert state() == before
    spark.conf.unset("spark.sql.inMemoryColumnarStorage.batchSize")


def test_a_non_deterministic_frame_gives_the_rows_that_were_verified(spark):
    basket = F.udf(lambda: random.sample("abcde", 3), "array<string>").asNondeterministic()
    result = sanitize(spark.range(300).select(basket().alias("items")), [["a", "b"]], 0.1, **QUICK)
    rows = result.df.collect()
    assert rows == result.df.collect()
    assert not any({"a", "b"} <= set(row.items) for row in rows)
    assert sum(len(row.items) for row in rows) == 900 - result.report["deleted_items"]


@SLOW
def test_the_number_of_jobs_does_not_grow_with_the_list(spark, frame):
    def jobs(group, sensitive):
        spark.sparkContext.setJobGroup(group, group)
        sanitize(frame, sensitive, min_count=5, **{**QUICK, "disclosure": 0.5})
        return len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))

    pairs = [itemset for itemset in oracle.subsets("abcdefgh") if len(itemset) == 2]
    assert jobs("one", pairs[:1]) == jobs("many", pairs) > 0


def test_bulky_values_come_back_whole_and_in_order(spark):
    from hcrs_spark.engines.spark.engine import SLICE_BYTES
    from hcrs_spark.engines.spark.session import borrowed

    sizes = [[1, 2 * SLICE_BYTES + 5], [0, 7]]
    with borrowed(spark, memory_mb=2048) as engine:
        found = engine.spread(sizes).each(lambda size: b"ab" * size).collect(bulky=True)
    assert found == [b"ab" * size for some in sizes for size in some]


def test_memory_limit_applies_on_serverless_spark(spark, monkeypatch):
    monkeypatch.setattr("hcrs_spark.engines.spark.session.has_jvm", lambda _: False)
    monkeypatch.setattr("hcrs_spark.engines.spark.session.refuses_caching", lambda _: True)
    limits = []
    monkeypatch.setattr(LocalEngine, "__init__", lambda _, memory_mb: limits.append(memory_mb))
    config = Config.model_validate({"min_count": 1, "limits": {"memory_mb": 7}})
    with for_job(config):
        assert limits == [7]
