"""Every value that was chosen by timing."""
