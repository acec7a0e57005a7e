"""Two-sample tests that allow for neighbours being alike."""
