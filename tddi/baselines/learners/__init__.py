"""Other continual learners, to measure TDDI against."""
