"""Pretraining, and the training of a context. Only `loop` imports Lightning."""
