"""What the user asks for: the config file and the lists that it points to."""
