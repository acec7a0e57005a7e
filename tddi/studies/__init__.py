"""Experiments, their metrics and their reports."""
