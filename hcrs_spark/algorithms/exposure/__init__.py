"""What a recipient who has only the release can tell of the secrets."""
