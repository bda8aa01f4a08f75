"""An object for each format: recognise it, read it to Arrow, write it back in the same style."""
