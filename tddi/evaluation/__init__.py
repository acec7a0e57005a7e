"""How well a model does on labelled data, from running totals."""
