"""Find files that were given to spark-submit with --files."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark import SparkConf, SparkContext, SparkFiles


def shipped_copy(name: str) -> str | None:
    """The driver's copy of the shipped file with this base name, if there is one."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    listed = ",".join(conf.get(key) or "" for key in ("spark.files", "spark.yarn.dist.files"))
    for uri in map(urlsplit, filter(None, listed.split(","))):
        origin = Path(unquote(uri.path))
        if name == (uri.fragment or origin.name):
            # In cluster mode it lies in the working directory, and in client mode where it was.
            places = [origin] if uri.scheme in ("", "file") else []
            places.append(Path(name))
            if SparkContext._active_spark_context:
                places.append(Path(SparkFiles.get(name)))
            return next((str(place) for place in places if place.is_file()), None)
    return None
