"""Adapt signals, by an invertible affine map of their frames."""
