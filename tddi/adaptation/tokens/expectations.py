"""What the frozen networks expect in the place of each new token, which settles the matches of rare tokens.

Center's log-ratio is linear in the state that it judges, and a cloze head's logits are linear in the ActionModel's
features. So one sum of each for a new token scores all known tokens at once, and these sums add up over calls.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.arrays import distinct, find, gather, take
from tddi.data.sequences import Sequences
from tddi.devices import inference
from tddi.method.center import log_ratio
from tddi.method.context import Context, Statistics
from tddi.method.head import read_out
from tddi.method.shared import Shared
from tddi.method.token_processor import TokenProcessor
from tddi.statistics import matching
from tddi.statistics.bigrams import MOST_TOKENS
from tddi.statistics.match_fit import Match

# Pairs settle a common token, so a call reads only so many of each token's steps.
_MOST_STEPS_A_TOKEN, _STEPS_AT_ONCE = 64, 2**15
# All three read the same neighbours, so their weights add up to less than 1.
_PAIRS, _CENTER, _CLOZE = 0.1, 0.2, 0.4


def expected(shared: Shared, processor: TokenProcessor, inputs: Sequences, earlier: Statistics) -> Statistics:
    """`earlier` with these inputs added: for each of the sorted `keys`, a row of `sums`.

    A row holds a number of steps, Center's predicted states at them and, in cloze, the ActionModel's features.
    """
    if not _has_a_say(shared):
        return {}
    order = np.argsort(inputs.values, kind="stable")
    read = np.zeros(inputs.size, bool)
    read[order] = np.arange(inputs.size) - inputs.values[order].searchsorted(inputs.values[order]) < _MOST_STEPS_A_TOKEN
    keys, kinds = distinct(np.append(inputs.values[read], earlier.get("keys", order[:0])))
    parts, start = [], 0
    with inference(shared.device):
        for group in inputs.groups(_STEPS_AT_ONCE):
            steps, start = np.flatnonzero(read[start : start + group.size]), start + group.size
            states = processor.states(shared, group)
            predicted = shared.center(gather(states, group.windows(shared.history, steps)))[:, :-1]
            features = [shared.action_model.features(states, group, steps)] if _is_cloze(shared) else []
            parts.append(torch.cat([predicted.new_ones(len(steps), 1), predicted, *features], 1).cpu())
        rows = torch.cat(parts + ([torch.from_numpy(earlier["sums"])] if earlier else []))
        sums = rows.new_zeros(len(keys), rows.shape[1]).index_add_(0, torch.from_numpy(kinds), rows).numpy()
    kept = np.sort(np.argsort(-sums[:, 0], kind="stable")[:MOST_TOKENS])
    return {"keys": keys[kept], "sums": sums[kept]}


def rematched(shared: Shared, source: Context, match: Match, expectations: Statistics) -> Match:
    """Each token's best match by its pairs and by what the networks expected in its place."""
    new, known = match.new, match.known
    if not expectations:
        return Match(new, known, matching.improved(new, known, match.found))
    sums = np.pad(expectations["sums"], ((0, 1), (0, 0)))[find(expectations["keys"], new.keys)]
    with inference(shared.device):
        evidence = (torch.as_tensor(sums, device=shared.device) @ _templates(shared, source, match).T).cpu().numpy()
    # Where states tell only a token's tag or class apart, the pairs know much that Center does not.
    weights = 1 - (1 - _PAIRS) * (sums[:, 0] / new.counts[:-2]).clip(max=1) * _is_cloze(shared)
    return Match(new, known, matching.improved(new, known, match.found, weights.astype(np.float32), evidence))


def _templates(shared: Shared, source: Context, match: Match) -> Tensor:
    """`[known tokens, columns of the sums]`: the weighted log-ratio of each is its product with a row of sums."""
    processor, known = source.processor, match.known
    rows = processor.rows(known.keys)
    states = _CENTER * processor(rows[:, None]) / shared.settings.width**0.5
    if not _is_cloze(shared):
        return functional.pad(states, (1, 0))
    token, label, _ = processor.counts.pairs[np.argsort(processor.counts.pairs[:, 2], kind="stable")].T
    commonest = np.zeros(len(processor.embedding), np.int64)
    commonest[token] = label
    output, labels = shared.action_model.output, commonest[rows]
    adapter, weight, bias = read_out(source.head, torch.eye(output.in_features, device=shared.device), output)
    shares = np.bincount(labels, known.shares[:-2])[labels]
    offsets = take(bias, labels) - bias.new_tensor(np.log(shares))
    return torch.cat([_CLOZE * offsets[:, None], states, _CLOZE * take(weight, labels) @ adapter.T], 1)


def _has_a_say(shared: Shared) -> bool:
    return (
        shared.term("top_down") is not None and shared.center.distance is log_ratio and shared.processor.reach == (0,)
    )


def _is_cloze(shared: Shared) -> bool:
    return shared.settings.mask_current and shared.schema.labels_fix_states and not shared.schema.per_sequence
