"""Watch a stream for drift, window by window."""
