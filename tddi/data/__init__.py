"""Reading, tokenising and packing sequences."""
