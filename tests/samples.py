"""Seeded sequences of several kinds, each from any number of domains."""

import numpy as np


def requests(topic, count, seed=0):
    """Common words, and two of the eight words of a topic."""
    rng = np.random.default_rng([seed, topic])
    words = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (600, 5))]
    picks = np.column_stack([rng.zipf(1.2, (count, 6)) % 400, 400 + 8 * topic + rng.integers(8, size=(count, 2))])
    return [" ".join(words[pick] for pick in row) for row in rng.permuted(picks, axis=1)]


def bumps(place, count, seed=0, length=40):
    """The same bump early or late: no window of frames tells which."""
    rng = np.random.default_rng([seed, place])
    centres = length * (0.3 + 0.4 * place) + rng.normal(size=(count, 1))
    return (np.exp(-((np.arange(length) - centres) ** 2) / 8) + rng.normal(0, 0.1, (count, length)))[..., None]


def table_rows(kind, count, seed=0):
    return ((np.random.default_rng([seed, kind]).normal(size=(count, 6)) + 1.5 * kind) * 10.0 ** np.arange(-3, 3))[
        :, None
    ]


def gaits(count, seed=0):
    """Three channels of a gait, and whether the first is raised. No two channels look alike, upright or inverted."""
    rng = np.random.default_rng(seed)
    uphill = rng.integers(2, size=count)
    phases = rng.uniform(0, 2 * np.pi, (count, 1)) + 0.35 * np.arange(40)
    waves = [
        np.exp(np.sin(phases)) + uphill[:, None],
        np.exp(1.5 * np.sin(2 * phases + 1)),
        np.abs(np.sin(phases / 2 + 1)),
    ]
    return np.stack(waves, axis=2) + rng.normal(0, 0.05, (count, 40, 3)), np.array(["flat", "uphill"])[uphill].tolist()
