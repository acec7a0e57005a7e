"""The experiment on data that comes with its own domains."""
