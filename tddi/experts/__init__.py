"""Send each row of a batch to one of the user's own models."""
