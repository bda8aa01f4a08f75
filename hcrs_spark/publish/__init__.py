"""Stage a release where no recipient looks, then publish it together with its audit."""
