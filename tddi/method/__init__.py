"""The method: the parts of the paper, the terms of the discrepancy, and the variants that put them together."""
