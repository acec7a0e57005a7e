"""What a map of frames says of the sensor, in words. Channels count from 1, and are named as the sources had them."""

import numpy as np
from scipy.spatial.transform import Rotation

from tddi.statistics.affine import applied

# A smaller gain, or a smaller offset in spreads of the channel, could be an ordinary difference between domains.
_CLEAR_GAIN, _CLEAR_OFFSET, _CLEAR_SHARE = 1.3, 0.5, 0.25
_MOST_CLAUSES, _MOST_NAMED = 30, 12
_NO_FAULT = "the channels are read as they come"


def described(family: str, matrix: np.ndarray, scale: np.ndarray, constant: np.ndarray) -> str:
    """`matrix` maps the new raw frames to the sources', whose means and spreads are `scale`.

    >>> swap = np.array([[0, 1, 0], [-0.5, 0, 0], [0, 0, 1]])
    >>> described("rewiring", swap, np.array([[0, 0], [1, 1]]), np.zeros(2, bool))
    'channel 1 and channel 2 are swapped; channel 2 is inverted; channel 2 reads 2 times too high'
    """
    fault = np.linalg.inv(matrix)
    if family == "none":
        return _NO_FAULT
    if family == "rotation":
        return _turn(fault[:3, :3], len(constant))
    clauses = _mix(fault, scale[1]) if family == "linear" else _wiring(fault, scale, constant)
    rest = [f"and {len(clauses) - _MOST_CLAUSES} more differences"] if len(clauses) > _MOST_CLAUSES else []
    return "; ".join(clauses[:_MOST_CLAUSES] + rest) or "gains and offsets differ slightly"


def doubt(channels: np.ndarray) -> str | None:
    if not len(channels):
        return None
    return (
        f"the data does not settle {listed(channels)}: clearly different maps fit about equally well, "
        "because the signal is symmetric or there is too little of it"
    )


def listed(channels: np.ndarray) -> str:
    rest = [f"{len(channels) - _MOST_NAMED} more"] if len(channels) > _MOST_NAMED else []
    return _joined([_name(channel) for channel in channels[:_MOST_NAMED]] + rest)


def _turn(turn: np.ndarray, channels: int) -> str:
    vector = Rotation.from_matrix(turn).as_rotvec(degrees=True)
    angle = np.linalg.norm(vector)
    triples = _joined([f"{first} to {first + 2}" for first in range(1, channels, 3)])
    axis = ", ".join(f"{part:.1f}" for part in np.round(vector / (angle or 1), 1) + 0.0)
    return f"channels {triples} are turned by {angle:.0f} degrees about the axis ({axis})"


def _wiring(fault: np.ndarray, scale: np.ndarray, constant: np.ndarray) -> list[str]:
    channels = np.arange(len(constant))
    places = np.abs(fault[:-1, :-1]).argmax(0)
    gains, offsets = fault[places, channels], fault[places, -1]
    # A gain that goes unmentioned must not turn up as an offset.
    clear = np.abs(np.log(np.abs(gains))) > np.log(_CLEAR_GAIN)
    offsets = np.where(clear, offsets, applied(fault, scale[0])[places] - np.sign(gains) * scale[0])
    clauses = []
    for channel, place in enumerate(places):
        if places[place] != channel:
            clauses.append(f"{_name(channel)} arrives as {_name(place)}")
        elif channel < place:
            clauses.append(f"{_name(channel)} and {_name(place)} are swapped")
    clauses += [f"{_name(channel)} is inverted" for channel in channels[(gains < 0) & ~constant]]
    for channel in channels[clear & ~constant]:
        gain = abs(gains[channel])
        clauses.append(
            f"{_name(channel)} reads {_number(max(gain, 1 / gain))} times too {'high' if gain > 1 else 'low'}"
        )
    shifted = np.abs(offsets) > _CLEAR_OFFSET * np.abs(gains) * scale[1]
    return clauses + [f"{_name(channel)} is offset by {_number(offsets[channel])}" for channel in channels[shifted]]


def _mix(fault: np.ndarray, spreads: np.ndarray) -> list[str]:
    clauses = ["the channels are mixed"]
    for channel, weights in enumerate(np.abs(fault[:-1, :-1]) * spreads):
        order = np.argsort(-weights)[:3]
        main = order[weights[order] > _CLEAR_SHARE * weights.max()]
        if main.tolist() != [channel]:
            clauses.append(f"what arrives as {_name(channel)} is mostly {listed(main)}")
    return clauses


def _name(channel: int) -> str:
    return f"channel {channel + 1}"


def _number(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
