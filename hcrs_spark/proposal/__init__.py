"""Guess how a file is laid out, for a person to check. No release run guesses."""
