"""One verifier, for our releases and for those of other tools."""
