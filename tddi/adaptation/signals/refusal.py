"""Refuse a signal that no map explains.

A map can shrink any signal into a quiet regime, so a high likelihood proves nothing. These tests compare likelihoods
that a map changes alike, or not at all. All figures are in nats a value.
"""

import numpy as np

from tddi.adaptation.request import AdaptationError
from tddi.adaptation.signals.mixtures import Density, Mixture
from tddi.adaptation.signals.sample import Sample
from tddi.adaptation.signals.wording import listed

_ORDER_FACTOR, _ORDER_SLACK = 2.0, 0.03
_SHARE_OF_LEAD, _LEAD_SLACK = 0.3, 0.12
_MOST_EXCESS_OF_AN_UPDATE = 1.0


def check_channels(inputs: Mixture, sources: Mixture) -> None:
    if inputs.constant.sum() > sources.constant.sum():
        raise AdaptationError(
            f"no map can restore a constant channel, and these never vary: {listed(np.flatnonzero(inputs.constant))}"
        )


def check_order(inputs: Mixture, sources: Mixture) -> None:
    """Frames must follow from the earlier ones about as well as the sources' do. No linear map changes that."""
    own, usual = _worth_of_order(inputs), _worth_of_order(sources)
    if not usual / _ORDER_FACTOR - _ORDER_SLACK <= own <= usual * _ORDER_FACTOR + _ORDER_SLACK:
        kind = "noise, shuffled frames" if own < usual else "a smoother signal"
        raise AdaptationError(
            f"no map can make these inputs like a known domain's: earlier frames tell {own:.2f} nats a value about a "
            f"frame, and {usual:.2f} in the known domains. They may be {kind} or sampled at another rate"
        )


def check_lead(cost: float, sample: Sample, sources: Mixture) -> None:
    """With its held-out `cost`, the frozen model must lead the inputs' own autoregression as it does the sources'.

    An unrelated signal can at best be fitted into one regime, which is no better than that autoregression.
    """
    smooth = sources.smoothed()
    lead = Density(sample.train.whole.smoothed()).cost(sample.held_out.smoothed()) - cost
    usual = Density(smooth.whole).cost(smooth) - Density(smooth).cost(smooth)
    if lead < (needed := _SHARE_OF_LEAD * usual - _LEAD_SLACK):
        raise AdaptationError(
            f"no map makes these inputs about as predictable as a known domain's: under the best one, the model leads "
            f"their own linear autoregression by {lead:.2f} nats a value, against {usual:.2f} for the known domains "
            f"and the {needed:.2f} that is needed. They may be another kind of signal, or show too little of what the "
            f"known domains do"
        )


def check_update(fresh: Sample, sources: Density, matrix: np.ndarray, earlier: Mixture) -> None:
    """More inputs for a context may show a single regime, so they need only suit its map or its `earlier` data."""
    held_out, own = fresh.held_out.smoothed(earlier), fresh.own_costs(fresh.train, earlier)[1]
    excess = min(sources.cost(held_out, matrix), Density(earlier.smoothed()).cost(held_out)) - own
    as_noise = Density(fresh.train.whole.smoothed(earlier).unordered()).cost(held_out) - own
    if excess > (limit := min(as_noise + _ORDER_SLACK, _MOST_EXCESS_OF_AN_UPDATE)):
        raise AdaptationError(
            f"these inputs suit neither the context's map nor its earlier data: they cost {excess:.2f} nats a value "
            f"more than under a model of their own, and the limit is {limit:.2f}. If the sensor has changed again, "
            f"adapt them as a new domain"
        )


def _worth_of_order(mixture: Mixture) -> float:
    smooth = mixture.whole.smoothed()
    return Density(smooth.unordered()).cost(smooth) - Density(smooth).cost(smooth)
