"""The experiment on recipes: the cloze task of the paper."""
