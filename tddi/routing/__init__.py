"""From sequences to the context that they contradict least."""
