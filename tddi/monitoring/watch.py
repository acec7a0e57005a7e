"""Judge each window of a stream."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from tddi.monitoring import verdict as verdicts
from tddi.monitoring.blocks import any_of
from tddi.monitoring.copies import without_copies
from tddi.monitoring.judges import DISTANCES, InputJudge, SharesJudge, TargetJudge, shares
from tddi.monitoring.novelty import NoveltyJudge, against_fresh_data
from tddi.monitoring.sample import Sample, Scoring
from tddi.monitoring.scores import scores
from tddi.monitoring.settings import LEAST_REFERENCE, LEAST_WINDOW, MonitorSettings
from tddi.monitoring.two_sample import Outcomes
from tddi.monitoring.vocabulary import VocabularyTest
from tddi.monitoring.windows import Window, cut

Results = dict[str, Any]

# Without a reference, this part of the stream is one.
_HEAD = 0.25
# The opening, which shows the error on fresh data, has this many windows, or a quarter of them if that is fewer.
_OPENING = 4


class Watch:
    """One stream against one reference. Every sample is in order of time, if it has times."""

    def __init__(
        self,
        stream: Sample,
        reference: Sample | None,
        golden: Sample | None,
        settings: MonitorSettings,
        scoring: Scoring,
        channels: list[str],
    ) -> None:
        self._stream, self._golden = stream, golden
        self._reference = reference and _distinct(reference, stream)
        self._settings, self._scoring, self._contexts = settings, scoring, scoring.model.contexts
        self._windows, self._notes = cut(stream, settings.window), list[str]()
        self._vocabulary: VocabularyTest | None = None
        self._prepare_inputs(channels)
        self._prepare_targets()

    def results(self) -> Results:
        rows = [self._row(number, window) for number, window in enumerate(self._windows)]
        columns = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
        judged = [row for row in rows if row["p_value"] is not None]
        if small := sum(row["verdict"] == verdicts.TOO_SMALL for row in rows[:-1] or rows):
            self._notes.append(f"Windows of under {LEAST_WINDOW} sequences are not judged, and there are {small:,}.")
        return {
            "drift": any(row["drift"] for row in judged[-(self._settings.last or len(rows)) :]),
            "rows": [columns | row for row in rows],
            "contexts": self._contexts,
            "reference": None if self._usual is None else self._figures(self._usual, self._usual_targets),
            "golden": None if self._golden is None else scores(self._golden),
            "notes": self._notes,
            "settings": asdict(self._settings),
        }

    def _prepare_inputs(self, channels: list[str]) -> None:
        spans = [window.rows for window in self._windows]
        self._usual, self._first = self._baseline(self._stream, spans, self._reference, "inputs")
        if self._usual is not None:
            self._inputs = InputJudge(self._usual, channels)
            self._shares, self._novelty = SharesJudge(self._usual), NoveltyJudge(self._usual)
            if self._inputs.markers:
                self._vocabulary = VocabularyTest(self._usual, self._stream, self._inputs.markers)

    def _prepare_targets(self) -> None:
        """The targets are the stream's own, or else those of a golden set that has times."""
        self._labelled = self._stream if self._stream.truth is not None else None
        self._spans = [window.rows for window in self._windows]
        timed = self._stream.moments is not None
        if not self._labelled and timed and self._golden and self._golden.moments is not None:
            bounds = self._golden.moments.searchsorted(np.array([[it.start, it.end] for it in self._windows]))
            self._labelled, self._spans = self._golden, [slice(*rows) for rows in bounds.tolist()]
        self._usual_targets, self._first_labelled = None, len(self._windows)
        if self._labelled is not None:
            given = self._reference if self._reference and self._reference.truth is not None else None
            self._usual_targets, self._first_labelled = self._baseline(self._labelled, self._spans, given, "targets")
            if self._usual_targets is not None:
                self._targets = TargetJudge(self._usual_targets, self._opening(self._labelled, self._usual_targets))

    def _baseline(
        self, sample: Sample, spans: list[slice], given: Sample | None, what: str
    ) -> tuple[Sample | None, int]:
        """The reference, and the first window that is judged against it."""
        if given is not None:
            return given, 0
        first = int(np.searchsorted([span.stop for span in spans], max(_HEAD * len(sample), LEAST_REFERENCE))) + 1
        if first >= len(spans):
            self._notes.append(f"The data is too short to be its own reference for {what}; give --reference.")
            return None, len(spans)
        self._notes.append(f"The reference for {what} is the data's first {first:,} of {len(spans):,} windows.")
        end = spans[first - 1].stop
        return _distinct(sample.select(slice(end)), sample.select(slice(end, None))), first

    def _opening(self, labelled: Sample, usual: Sample) -> Sample | None:
        """The first targets to be judged, if the model may have learned the reference."""
        spans = self._spans[self._first_labelled :]
        start, last = spans[0].start, spans[min(max(len(spans) // 4, 1), _OPENING) - 1]
        opening = labelled.select(slice(start, max(last.stop, start + LEAST_REFERENCE)))
        if not opening or self._settings.fresh_reference:
            return None
        if TargetJudge(usual, None)(opening)["error"].p_value < self._settings.false_alarm_rate:
            (name, before), (_, after) = (next(iter(scores(sample).items())) for sample in (usual, opening))
            self._notes.append(
                f"The data starts with {name} {after:.3g} against the reference's {before:.3g}. Training on the "
                "reference can cause that, so it is allowed for; if the model never saw it, give --fresh_reference."
            )
        return opening

    def _row(self, number: int, window: Window) -> dict[str, Any]:
        sample = self._stream.select(window.rows)
        labelled = None if self._labelled is None else self._labelled.select(self._spans[number])
        tested = _thinned(sample, self._usual), labelled and _thinned(labelled, self._usual_targets)
        outcomes = self._outcomes(number, *tested) if len(sample) >= LEAST_WINDOW else {}
        rate = self._settings.false_alarm_rate
        verdict = verdicts.verdict(outcomes, rate, partial(self._with_labels_matched, *tested))
        if not outcomes:
            verdict = verdicts.TOO_SMALL
        elif verdict == verdicts.STABLE and number < self._first:
            verdict = verdicts.UNTESTED if self._usual is None else verdicts.REFERENCE
        row = {"window": number + 1, **window.bounds(self._scoring.clock), "sequences": len(sample)}
        row |= {
            "drift": verdict in verdicts.DRIFTS,
            "verdict": verdict,
            "context": _named(self._contexts, outcomes["shares"].column) if verdict == verdicts.RECURRING else None,
            "alarms": " ".join(verdicts.alarms(outcomes, rate)),
            "p_value": any_of([outcome.p_value for outcome in outcomes.values()]) if outcomes else None,
        }
        row |= self._figures(sample, labelled) | self._golden_scores(sample)
        if "means" in outcomes:
            row |= {name: outcomes[name].statistic for name in DISTANCES}
            row["most_moved"] = _named(self._inputs.features.names, outcomes["means"].column)
        return row | {f"p_{name}": outcome.p_value for name, outcome in outcomes.items()}

    def _outcomes(self, number: int, sample: Sample, labelled: Sample | None) -> Outcomes:
        outcomes = self._against_reference(sample) if number >= self._first else {}
        if self._vocabulary and number >= self._first:
            outcomes["vocabulary"] = self._vocabulary(self._windows[number].rows)
        if self._reference is None:
            # The stream may be of a new domain from its start, and then it does not differ from itself.
            outcomes |= against_fresh_data(sample, self._novelty.runs if self._usual else 1)
        if number >= self._first_labelled and labelled and len(labelled) >= LEAST_WINDOW:
            outcomes |= self._targets(labelled)
        return outcomes

    def _against_reference(self, sample: Sample, among: np.ndarray | None = None) -> Outcomes:
        return self._inputs(sample, among) | self._shares(sample, among) | self._novelty(sample, among)

    def _with_labels_matched(self, sample: Sample, labelled: Sample | None) -> Outcomes:
        assert labelled
        if (among := self._targets.matching(labelled)) is None:
            return {}
        outcomes = self._targets(labelled, among)
        # Rows of the targets' reference are rows of the inputs' only if both are the same data.
        if self._usual is self._usual_targets or (self._reference is None and self._labelled is self._stream):
            outcomes |= self._against_reference(sample, among)
            # A stretch has no one share of labels, so the window's own test of the same markers answers for it.
            outcomes["vocabulary"] = outcomes["mmd"]
        return outcomes

    def _figures(self, sample: Sample, labelled: Sample | None) -> dict[str, Any]:
        figures = {
            "unknown": float(sample.unknown.mean()),
            "discrepancy": float(sample.discrepancy.sum() / max(sample.inputs.size, 1)),
        }
        routed = {f"share:{name}": it for name, it in zip(self._contexts, shares(sample).tolist(), strict=True)}
        return figures | (scores(labelled) if labelled else {}) | routed

    def _golden_scores(self, sample: Sample) -> dict[str, float]:
        """The golden set's scores, if its contexts were as common as the window's."""
        if self._golden is None or self._golden is self._labelled:
            return {}
        weights = shares(sample) / np.maximum(shares(self._golden), 1e-12)
        return {f"golden_{name}": it for name, it in scores(self._golden, weights[self._golden.contexts]).items()}


def _distinct(reference: Sample, data: Sample) -> Sample:
    return reference.select(without_copies(reference.identities, data.identities, LEAST_REFERENCE))


def _thinned(window: Sample, reference: Sample | None) -> Sample:
    others = np.zeros(0, int) if reference is None else reference.identities
    return window.select(without_copies(window.identities, others, LEAST_WINDOW, keep_floods=True))


def _named(names: list[str], column: int) -> str:
    """A test can have several runs of columns, each with one for every name."""
    return names[column % len(names)]
