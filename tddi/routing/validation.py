"""Calibrate on a validation set, against all of a model's contexts at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tddi.data.copies import fingerprints
from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.routing.calibration import Calibration
from tddi.routing.novelty import LEAST_TRIALS
from tddi.routing.signs import signs_of
from tddi.routing.temperature import losses_with
from tddi.routing.trials import MOST_TRIALS, trials_of


def validated(
    discrepancy: Discrepancy, contexts: Mapping[str, Context], inputs: Sequences, domains: Sequence[str]
) -> dict[str, Context]:
    """The contexts, with trials on their own rows in place of any earlier validation."""
    names, domain_of = list(contexts), np.array(domains, object)[inputs.lengths > 0]
    inputs, checked = discrepancy.filled(inputs.without_empty()), {}
    prints = fingerprints(inputs)
    firsts = prints.firsts
    for column, (name, context) in enumerate(contexts.items()):
        rows = np.flatnonzero(firsts & (domain_of == name))
        rows = rows[~prints.select(rows).among(context.fingerprints)]
        checked[name] = replace(context, validation={})
        if len(rows):
            own = inputs.select(np.random.default_rng(0).permutation(rows)[:MOST_TRIALS])
            rivals = np.delete(np.arange(len(names)), column)
            checked[name].validation = trials_of(discrepancy, names, column, rivals, len(rivals), own)
            checked[name].temperature_losses = losses_with(np.zeros(0), discrepancy, column, own)
    if (usable := sum(len(own.validation.get("sizes", ())) for own in checked.values())) < LEAST_TRIALS:
        raise ValueError(
            f"calibrating takes at least {LEAST_TRIALS} different sequences that the model has not learned, "
            f"but only {usable} of the {len(domains):,} are such"
        )
    return checked


def sign_weights(discrepancy: Discrepancy, calibration: Calibration, unknown: Sequences) -> dict[str, float]:
    """The weights under which these sequences stand out most. The usual ones stay unless others are clearly better."""
    unknown = discrepancy.filled(unknown)
    terms, evidence = discrepancy.sums(unknown), discrepancy.evidence(unknown)
    signs = signs_of(discrepancy, terms, discrepancy.of_sequences(terms, unknown.lengths).argmin(1), evidence)
    usual = {name: rule.weight for name, rule in calibration.variant.sign_rules.items() if rule.weight}
    candidates = [
        dict(zip(usual, weights, strict=True)) for weights in product(*([w, w / 4, 4 * w] for w in usual.values()))
    ]
    # The root makes it matter whether a sequence is caught at a low rate of false alarms.
    losses = np.sqrt([calibration.weighted(weights)(signs, evidence, 0.5)["p_values"] for weights in candidates])
    changes = np.nan_to_num(losses - losses[0])
    return candidates[int(np.argmin(changes.mean(1) + changes.std(1) / len(unknown) ** 0.5))]
