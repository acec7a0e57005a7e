"""Placeholder."""


def run_evaluate() -> None:
    """Placeholder."""
