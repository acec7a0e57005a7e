"""Forget, rename and merge contexts, and combine models. None of it needs their data."""
