"""Continual learning on sequences by top-down domain inference."""
