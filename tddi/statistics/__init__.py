"""Counts, moments and the models that follow from them in closed form. They all add up."""
