"""Where the work runs. An engine moves values; what is done to them is the same on every one."""
