"""Placeholder."""

Explanation = explained = None
