"""The families of maps from a new domain's standardised frames to the sources', and the search within each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, expm, expm_frechet
from scipy.optimize import linear_sum_assignment, minimize
from scipy.spatial.transform import Rotation

from tddi.adaptation.signals.mixtures import Density, Mixture
from tddi.statistics.affine import affine, standardising, unstandardising

# The search among wirings takes time and memory in proportion to the fourth power of the number of channels.
MOST_CHANNELS_TO_MIX = 32
_ROTATIONS, _WIRINGS, _MIXES, _POLISHED, _ROUNDS = 200, 40, 16, 4, 4
_STEPS, _TOLERANCE = 150, 1e-5

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Search:
    """Finds local optima of the cost of `inputs` under the density of `sources`. Both mixtures are smoothed.

    Attributes:
        scale, source_scale: The means and spreads by which each was standardised.
    """

    inputs: Mixture
    sources: Mixture
    scale: np.ndarray
    source_scale: np.ndarray
    rng: np.random.Generator

    @cached_property
    def density(self) -> Density:
        return Density(self.sources)

    @property
    def families(self) -> list[str]:
        """Those that suit this many channels, simplest first."""
        channels = self.inputs.channels
        mixes = channels <= MOST_CHANNELS_TO_MIX
        suits = {"rotation": mixes and channels % 3 == 0, "gains": True, "rewiring": mixes}
        return ["none", *(name for name in suits if suits[name]), *(["linear"] if mixes and channels > 1 else [])]

    def standardised(self, raw: np.ndarray) -> np.ndarray:
        """A map of raw frames as one of standardised frames."""
        return standardising(self.source_scale) @ raw @ unstandardising(self.scale)

    def raw(self, matrix: np.ndarray) -> np.ndarray:
        return unstandardising(self.source_scale) @ matrix @ standardising(self.scale)

    def optima(self, family: str, simpler: list[np.ndarray]) -> list[np.ndarray]:
        """Some maps of a family. The linear ones also start from the best of the `simpler` maps."""
        identity = np.eye(self.inputs.channels + 1)
        if family == "none":
            starts = [self.standardised(identity)]
        elif family == "gains":
            starts = self._best([identity, self.standardised(identity)], 2)
        elif family == "rotation":
            turns = [np.eye(3), *Rotation.random(_ROTATIONS, self.rng).as_matrix()]
            starts = self._best([self._turning(turn) for turn in turns], _POLISHED + 2)
        elif family == "rewiring":
            starts = self._wirings(self.inputs, self.sources)[:_POLISHED]
        else:
            own, theirs = _slow_features(self.inputs), _slow_features(self.sources)
            wirings = self._wirings(self.inputs.mapped(own), self.sources.mapped(theirs))[: self._tries(_MIXES)]
            starts = [*self._best(simpler, 1), *(np.linalg.solve(theirs, wiring @ own) for wiring in wirings)]
        return [self.polished(family, start) for start in starts]

    def polished(self, family: str, start: np.ndarray) -> np.ndarray:
        """The local optimum of a family from one of its maps."""
        if family == "none":
            return start
        if family == "rotation":
            return self._polished_rotation(start)
        if family == "linear":
            return self._polished_linear(start)
        return self._polished_gains(start)

    def _best(self, maps: list[np.ndarray], count: int) -> list[np.ndarray]:
        return sorted(maps, key=lambda matrix: self.density.cost(self.inputs, matrix))[:count]

    def _tries(self, most: int) -> int:
        """Fewer for many channels, where each costs more."""
        return max(_POLISHED, int(most * min(1, 10 / self.inputs.channels) ** 2))

    def _turning(self, turn: np.ndarray) -> np.ndarray:
        return self.standardised(affine(np.kron(np.eye(self.inputs.channels // 3), turn)))

    def _polished_rotation(self, start: np.ndarray) -> np.ndarray:
        """Over `expm(K) R` for skew-symmetric `K`."""
        turn, triples = self.raw(start)[:3, :3], self.inputs.channels // 3
        before, after = unstandardising(self.scale), standardising(self.source_scale)

        def skew(vector: np.ndarray) -> np.ndarray:
            return np.cross(np.eye(3), vector)

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            cost, gradient = self.density.with_gradient(self.inputs, self._turning(expm(skew(vector)) @ turn))
            of_turn = np.einsum("tatb->ab", (after.T @ gradient @ before.T)[:-1, :-1].reshape(triples, 3, triples, 3))
            of_skew = expm_frechet(skew(vector).T, of_turn @ turn.T, compute_expm=False)
            return cost, np.array([np.sum(of_skew * skew(axis)) for axis in np.eye(3)])

        return self._turning(expm(skew(_minimum(objective, 3))) @ turn)

    def _polished_gains(self, start: np.ndarray) -> np.ndarray:
        """Over the logarithms of the gains, so that no channel flips, and the offsets."""

        def step(free: np.ndarray) -> np.ndarray:
            log_gains, offsets = np.split(free, 2)
            return affine(np.diag(np.exp(log_gains.clip(-20, 20))), offsets)

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            cost, gradient = self.density.with_gradient(self.inputs, step(free) @ start)
            gradient = gradient @ start.T
            return cost, np.append((gradient * step(free)).diagonal()[:-1], gradient[:-1, -1])

        return step(_minimum(objective, 2 * self.inputs.channels)) @ start

    def _polished_linear(self, start: np.ndarray) -> np.ndarray:
        """In the sources' slow features, where the cost is far better conditioned."""
        basis = _slow_features(self.sources)
        back, ahead, side = np.linalg.inv(basis), basis @ start, len(start)

        def matrix(free: np.ndarray) -> np.ndarray:
            return start + back[:, :-1] @ free.reshape(-1, side) @ ahead

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            cost, gradient = self.density.with_gradient(self.inputs, matrix(free))
            return cost, (back[:, :-1].T @ gradient @ ahead.T).ravel()

        return matrix(_minimum(objective, side * (side - 1)))

    def _wirings(self, inputs: Mixture, sources: Mixture) -> list[np.ndarray]:
        """The best signed permutations that swaps and flips reach from several starts."""
        density, channels, found = Density(sources), inputs.channels, {}
        gaps = np.abs(_log_roughness(sources)[:, None] - _log_roughness(inputs))
        tries = self._tries(_WIRINGS)
        for attempt in range(tries):
            # Channels first pair up by how smooth they are, and with more and more chance in later starts.
            blurred = gaps + self.rng.normal(size=gaps.shape) * attempt / tries
            order = np.append(linear_sum_assignment(blurred)[1] if attempt else np.arange(channels), channels)
            signs = np.append(self.rng.choice([-1.0, 1.0], channels) if attempt else np.ones(channels), 1)
            for _ in range(_ROUNDS):
                before = _wiring(order, signs)
                order, signs = _descended(density.quadratic(inputs, before), order, signs)
                if np.array_equal(before, _wiring(order, signs)):
                    break
            # A signal that is nearly symmetric has an optimum at its negative too, which no single move reaches.
            for wiring in (_wiring(order, signs), _wiring(order, np.append(-signs[:-1], 1))):
                found[(wiring + 0.0).tobytes()] = wiring
        return sorted(found.values(), key=lambda wiring: density.cost(inputs, wiring))


def _minimum(objective: Objective, size: int) -> np.ndarray:
    options = {"maxiter": _STEPS, "ftol": _TOLERANCE}
    return minimize(objective, np.zeros(size), jac=True, method="L-BFGS-B", options=options).x


def _wiring(order: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return np.eye(len(order))[order] * signs[:, None]


def _descended(quadratic: np.ndarray, order: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wiring after the best flip, or swap with any signs, for as long as one lowers a `Density.quadratic`."""
    places = np.arange(len(order))
    first, second = (np.tile(own, 4) for own in np.triu_indices(len(order) - 1))
    flips = np.repeat([[1, 1, -1, -1], [1, -1, 1, -1]], len(first) // 4, axis=1)
    while True:
        # A move changes two rows of the map, so only their terms are summed again.
        terms = np.einsum("abib,b->ai", quadratic[..., order], signs)
        now = np.einsum("a,a->", terms[places, order], signs)
        rows = np.stack([first, first, second, second])
        columns = order[np.stack([first, second, second, first])]
        changes = np.stack([-signs[first], flips[0], -signs[second], flips[1]])
        changes[2:] *= first != second
        pairs = quadratic[rows[:, None], rows, columns[:, None], columns] * changes[:, None] * changes
        gains = 2 * (terms[rows, columns] * changes).sum(0) + pairs.sum((0, 1))
        move = gains.argmin()
        if gains[move] > -1e-9 * abs(now):
            return order, signs
        order, signs, pair = order.copy(), signs.copy(), [second[move], first[move]]
        order[pair], signs[pair] = order[pair[::-1]], flips[::-1, move]


def _change_covariance(mixture: Mixture) -> np.ndarray:
    """That of the difference between a window's last two frames."""
    last = mixture.whole.covariance[0, -2:, :, -2:]
    return last[0, :, 0] + last[1, :, 1] - last[0, :, 1] - last[1, :, 0]


def _log_roughness(mixture: Mixture) -> np.ndarray:
    return np.log(_change_covariance(mixture).diagonal() / mixture.whole.frame_covariances[0].diagonal())


def slowness(mixture: Mixture) -> np.ndarray:
    """The mean square change of each slow feature from one frame to the next."""
    return eigh(_change_covariance(mixture), mixture.whole.frame_covariances[0], eigvals_only=True)


def _slow_features(mixture: Mixture) -> np.ndarray:
    """The map to uncorrelated channels of unit variance, smoothest first (slow feature analysis).

    Any linear mix of a signal has the same slow features, but for their signs.
    """
    linear = eigh(_change_covariance(mixture), mixture.whole.frame_covariances[0])[1].T
    return affine(linear, -linear @ mixture.centre)
