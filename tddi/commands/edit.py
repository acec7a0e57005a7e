"""Placeholder."""


def forget() -> None:
    """Placeholder."""


def rename() -> None:
    """Placeholder."""


def merge() -> None:
    """Placeholder."""


def extend() -> None:
    """Placeholder."""
