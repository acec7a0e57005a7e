"""Learn a domain without targets: find the map under which the frozen model finds its inputs most predictable."""
