"""Gradient training, on Lightning."""
