"""The terms whose weighted sum is the discrepancy."""
