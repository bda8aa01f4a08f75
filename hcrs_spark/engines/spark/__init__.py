"""The Spark engine, and all else that imports pyspark."""
