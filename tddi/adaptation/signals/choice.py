"""Choose among the families of maps by held-out likelihood, and find what the data leaves open."""

from dataclasses import dataclass

import numpy as np

from tddi.adaptation.signals.families import Search
from tddi.adaptation.signals.mixtures import Mixture
from tddi.adaptation.signals.sample import Sample

# What a family must gain over no map, in units of the excess that even the best map leaves. A free map always gains
# something by bending a new person towards the sources, and the more they differ the more it gains, to no benefit.
_PRICES = {"none": 0.0, "rotation": 1.0, "gains": 1.1, "rewiring": 1.4, "linear": 2.2}
_LEAST_UNIT = 0.025
_TIED_NATS, _TIED_UNITS = 0.005, 0.05
# Two maps clearly differ in an output if their versions of it correlate less than this.
_ALIKE = 0.7


@dataclass(frozen=True, eq=False)
class Fit:
    """A map of standardised frames, and its held-out cost in nats a value."""

    family: str
    matrix: np.ndarray
    cost: float


class Choice:
    """The local optima of every family, and the best of them once each family has paid its price.

    Args:
        search: Over the training part of `sample`.
        start: A family and a map of it, as one more start.

    Attributes:
        likeliest: The fit of the lowest cost.
        unit: The excess of its cost over that of regimes fitted to the inputs: how far they differ from the sources.
        best: The fit of the lowest `cost + price * unit`.
    """

    def __init__(self, search: Search, sample: Sample, start: tuple[str, np.ndarray] | None = None) -> None:
        held_out, self._inputs = sample.held_out.smoothed(), search.inputs
        self.fits: list[Fit] = []
        for family in search.families:
            optima = search.optima(family, [fit.matrix for fit in self.fits])
            optima += [search.polished(*start)] if start and start[0] == family else []
            self.fits += [Fit(family, matrix, search.density.cost(held_out, matrix)) for matrix in optima]
        self.likeliest = min(self.fits, key=lambda fit: fit.cost)
        # The excess is over the same regimes fitted to the inputs. Those are too good on the training part and too
        # poor on the other, by about as much.
        regimes = search.density.costs(search.inputs.mapped(self.likeliest.matrix).second_moments).argmin(1)
        refitted = sample.train.merged(regimes == np.unique(regimes)[:, None])
        costs = search.density.cost(search.inputs, self.likeliest.matrix), self.likeliest.cost
        self.unit = max(_LEAST_UNIT, float(np.mean(np.subtract(costs, sample.own_costs(refitted)))))
        self.best = min(self.fits, key=lambda fit: fit.cost + _PRICES[fit.family] * self.unit)

    @property
    def unsettled(self) -> np.ndarray:
        """For each of the sources' channels, whether a map that fits about as well fills it quite differently."""
        best, doubtful = self.best, np.zeros(self._inputs.channels, bool)
        # A linear map is so free that it always has a rival, which says nothing against a simpler map.
        for family in {fit.family for fit in self.fits} - ({"linear"} - {best.family}):
            rivals = [(fit.cost, _differing(best, fit, self._inputs)) for fit in self.fits if fit.family == family]
            bar = min([best.cost, *(cost for cost, channels in rivals if not channels.any())])
            for cost, channels in rivals:
                # A richer family that has not earned its price counts only where it shows a symmetry.
                richer = _PRICES[family] > _PRICES[best.family]
                tied = abs(cost - bar) <= _TIED_NATS if richer else cost <= bar + _TIED_NATS + _TIED_UNITS * self.unit
                doubtful |= channels & tied
        return doubtful


def _differing(first: Fit, second: Fit, inputs: Mixture) -> np.ndarray:
    covariance, one, other = inputs.whole.frame_covariances[0], first.matrix[:-1, :-1], second.matrix[:-1, :-1]
    products = [np.sum(a @ covariance * b, 1) for a, b in ((one, other), (one, one), (other, other))]
    return products[0] < _ALIKE * np.sqrt(products[1] * products[2])
