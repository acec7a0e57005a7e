"""The experiment in which new domains come without targets."""
