"""Tell a matrix of token ids from a table of integer features."""

import numpy as np

_CLASSES, _ROWS_A_CLASS, _COLUMNS = 12, 40, 32
_BANDWIDTHS = (0.1, 0.5, 2, 8, 32, 128, 1024)
_WEIGHTS = (0, 0.2, 0.5, 0.8, 0.95)
# In nats a cell. A table that is read as ids loses more than ids that are read as a table.
_MARGIN = 0.15


def holds_ids(matrix: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the cells are better predicted as tokens than as features, each from the other rows of its class.

    A feature is near the values in its own column. A token recurs exactly, in any column, and after the same token.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    largest = [own for own in np.argsort(-counts, kind="stable")[:_CLASSES] if counts[own] > 1]
    if not largest or matrix.shape[1] < 2 or matrix.min() < 0:
        return False
    # Round amounts, such as prices in cents, would recur exactly as tokens do.
    cells = matrix[:, :_COLUMNS] / np.gcd.reduce(matrix[:, :_COLUMNS]).clip(1)
    groups = [cells[classes == own][:_ROWS_A_CLASS] for own in largest]
    prior = _by_magnitude(np.concatenate(groups))
    near = np.concatenate(list(map(_as_features, groups)), axis=1)
    single, paired = np.concatenate(list(map(_as_tokens, groups)), axis=1)
    features = np.max([np.log(weight * near + (1 - weight) * prior).mean(1) for weight in _WEIGHTS], axis=(0, 1)).mean()
    unigrams = [weight * single + (1 - weight) * prior for weight in _WEIGHTS]
    tokens = max(
        np.log(np.where(np.isnan(paired), unigram, weight * paired + (1 - weight) * unigram)).mean()
        for unigram in unigrams
        for weight in _WEIGHTS
    )
    return bool(tokens > features + _MARGIN)


def _by_magnitude(cells: np.ndarray) -> np.ndarray:
    """Each cell's probability in a histogram of half octaves, which both readings fall back on."""
    bins = (2 * np.log2(cells + 1)).astype(int)
    widths = np.ceil(2 ** ((bins + 1) / 2)) - np.ceil(2 ** (bins / 2))
    return np.bincount(bins.ravel())[bins] / bins.size / widths


def _as_features(rows: np.ndarray) -> np.ndarray:
    """`[densities, rows, columns]`: Laplace kernels around a column's other values, or its steps from the last one."""
    others = ~np.eye(len(rows), dtype=bool)[..., None]
    return np.stack(
        [
            np.tanh(0.5 / width) * np.exp(-np.abs(values[:, None] - values) / width).mean(1, where=others)
            for values in (rows, np.diff(rows, prepend=0))
            for width in _BANDWIDTHS
        ]
    )


def _as_tokens(rows: np.ndarray) -> np.ndarray:
    """`[2, rows, columns]`: a cell's share of the other rows' tokens, and of those after the same token (or NaN)."""
    tokens = np.unique(rows, return_inverse=True)[1].reshape(rows.shape) + 1
    before = np.pad(tokens[:, :-1], ((0, 0), (1, 0)))
    with np.errstate(invalid="ignore"):
        paired = _in_other_rows(before * (tokens.max() + 1) + tokens) / _in_other_rows(before)
    return np.stack([_in_other_rows(tokens) / (rows.size - rows.shape[1]), paired])


def _in_other_rows(keys: np.ndarray) -> np.ndarray:
    return np.bincount(keys.ravel())[keys] - (keys[:, :, None] == keys[:, None]).sum(2)
