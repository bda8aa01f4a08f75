"""What was once published is frozen: a history lets later releases agree with earlier ones."""
