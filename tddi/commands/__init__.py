"""The commands that make, use and describe a model folder. They import torch only once they run."""
