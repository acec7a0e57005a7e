"""Placeholder."""

def with_priors(routing, priors, known):
    return routing
