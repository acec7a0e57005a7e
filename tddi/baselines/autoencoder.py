"""An autoencoder per domain."""

import numpy as np
import torch
from torch import Tensor, nn

from tddi.baselines.classifier import Cost, ModelPerLabel

_BATCH = 64
_MOST_EPOCHS = 60


class Autoencoders(ModelPerLabel):
    """A vector costs its squared error when rebuilt through a label's hidden layer of `units`."""

    def __init__(
        self, units: int = 16, rate: float = 0.01, steps: int = 200, most_vectors: int = 20_000, seed: int = 0
    ) -> None:
        super().__init__(most_vectors, seed)
        self.units, self.rate, self.steps = units, rate, steps

    def fit(self, vectors: np.ndarray) -> Cost:
        data, size = torch.as_tensor(vectors, dtype=torch.float32), vectors.shape[1]
        mean, steps = data.mean(0), min(self.steps, 1 + _MOST_EPOCHS * len(data) // _BATCH)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            network = nn.Sequential(nn.Linear(size, self.units), nn.ELU(), nn.Linear(self.units, size))
            batches = torch.randint(len(data), (steps, _BATCH))

        def errors(batch: Tensor) -> Tensor:
            centred = batch - mean
            return (network(centred) - centred).square().sum(1)

        optimizer = torch.optim.Adam(network.parameters(), self.rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for rows in batches:
            optimizer.zero_grad()
            errors(data[rows]).mean().backward()
            optimizer.step()
            schedule.step()
        network.requires_grad_(False)
        return lambda others: errors(torch.as_tensor(others, dtype=torch.float32)).numpy()
