"""Adapt ids and text, by a one-to-one map of their tokens."""
