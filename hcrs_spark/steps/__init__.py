"""The steps of the pipeline, each written once for every engine."""
