"""Pretraining, and the training of a context."""
