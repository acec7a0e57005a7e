"""Other ways to route, to measure TDDI against."""
