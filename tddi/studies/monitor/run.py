"""Judge each window of a stream."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from tddi.contexts.times import Clock
from tddi.drift.blocks import any_of
from tddi.drift.two_sample import Outcome
from tddi.studies.monitor import verdict as verdicts
from tddi.studies.monitor.judges import InputJudge, Outcomes, TargetJudge
from tddi.studies.monitor.sample import Sample
from tddi.studies.monitor.scores import scores
from tddi.studies.monitor.settings import LEAST_REFERENCE, LEAST_WINDOW, MonitorSettings
from tddi.studies.monitor.windows import Window, cut

Results = dict[str, Any]

# Without a reference, this part of the stream is one.
_HEAD = 0.25
# The opening, which shows how fresh data scores, has this many windows, or a quarter of them if that is fewer.
_OPENING = 4
_STATISTICS = ("ks", "psi", "mmd", "classifier")


@dataclass(eq=False)
class Watch:
    """One stream against one reference. Every sample is in order of time, if it has times."""

    stream: Sample
    reference: Sample | None
    golden: Sample | None
    settings: MonitorSettings
    contexts: list[str]
    clock: Clock | None
    channels: list[str]
    notes: list[str] = field(default_factory=list)

    def results(self) -> Results:
        self._prepare()
        rows = [self._row(number, window) for number, window in enumerate(self._windows)]
        columns = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
        judged = [row for row in rows if row["p_value"] is not None]
        if small := sum(row["verdict"] == verdicts.TOO_SMALL for row in rows[:-1] or rows):
            self.notes.append(f"Windows of under {LEAST_WINDOW} sequences are not judged, and there are {small:,}.")
        return {
            "drift": any(row["drift"] for row in judged[-(self.settings.last or len(rows)) :]),
            "rows": [columns | row for row in rows],
            "contexts": self.contexts,
            "reference": None if self._usual is None else self._figures(self._usual, self._usual_targets),
            "golden": None if self.golden is None else scores(self.golden),
            "notes": self.notes,
            "settings": asdict(self.settings),
        }

    def _prepare(self) -> None:
        """Settle the windows, and what their inputs and their targets are compared with."""
        self._windows = cut(self.stream, self.settings.window)
        self._labelled = self.stream if self.stream.truth is not None else None
        if self._labelled is None and self.golden is not None and self.golden.moments is not None:
            self._labelled = None if self.stream.moments is None else self.golden
        self._spans = [self._labelled_rows(window) for window in self._windows]
        self._inputs = self._targets = self._usual_targets = None
        spans = [window.rows for window in self._windows]
        self._usual, self._first, opening = self._baseline(self.stream, spans, self.reference, "inputs")
        if self._usual is not None:
            self._inputs = InputJudge(self._usual, opening, len(self.contexts), self.channels)
        if self._labelled is not None:
            given = self.reference if self.reference and self.reference.truth is not None else None
            usual, self._first_labelled, opening = self._baseline(self._labelled, self._spans, given, "targets")
            if usual is not None:
                self._usual_targets, self._targets = usual, TargetJudge(usual, opening)
                self._note_a_poor_start(usual, opening)

    def _labelled_rows(self, window: Window) -> slice:
        if self._labelled is None or self._labelled is self.stream or self._labelled.moments is None:
            return window.rows
        return slice(*self._labelled.moments.searchsorted(np.array([window.start, window.end])).tolist())

    def _baseline(
        self, sample: Sample, spans: list[slice], given: Sample | None, what: str
    ) -> tuple[Sample | None, int, Sample | None]:
        """The reference, the first window that is not part of it, and the opening of the rest."""
        ends, first = np.array([span.stop for span in spans]), 0
        if given is None:
            first = int(ends.searchsorted(max(_HEAD * len(sample), LEAST_REFERENCE))) + 1
            if first >= len(spans):
                self.notes.append(f"The data is too short to be its own reference for {what}; give --reference.")
                return None, len(spans), None
            self.notes.append(f"The reference for {what} is the data's first {first:,} of {len(spans):,} windows.")
            given = sample.select(slice(ends[first - 1]))
        start = spans[first].start
        windows = int(np.clip((len(spans) - first) // 4, 1, _OPENING))
        opening = sample.select(slice(start, max(ends[first + windows - 1], start + LEAST_REFERENCE)))
        return given, first, opening if opening and not self.settings.fresh_reference else None

    def _note_a_poor_start(self, usual: Sample, opening: Sample | None) -> None:
        if opening and TargetJudge(usual, None)(opening)["error"].p_value < self.settings.false_alarm_rate:
            (name, before), (_, after) = (next(iter(scores(sample).items())) for sample in (usual, opening))
            self.notes.append(
                f"The data starts with {name} {after:.3g} against the reference's {before:.3g}. Training on the "
                "reference can cause that, so it is allowed for; if the model never saw it, give --fresh_reference."
            )

    def _row(self, number: int, window: Window) -> dict[str, Any]:
        sample = self.stream.select(window.rows)
        labelled = None if self._labelled is None else self._labelled.select(self._spans[number])
        row = {"window": number + 1, **window.bounds(self.clock), "sequences": len(sample)}
        outcomes = self._outcomes(number, sample, labelled) if len(sample) >= LEAST_WINDOW else {}
        rate = self.settings.false_alarm_rate
        verdict = verdicts.verdict(outcomes, rate, partial(self._with_labels_matched, sample, labelled))
        if not outcomes:
            verdict = verdicts.TOO_SMALL
        elif verdict == verdicts.STABLE and number < self._first:
            verdict = verdicts.UNTESTED if self._usual is None else verdicts.REFERENCE
        row |= {
            "drift": verdict in verdicts.DRIFTS,
            "verdict": verdict,
            "context": self.contexts[outcomes["shares"].column] if verdict == verdicts.RECURRING else None,
            "alarms": " ".join(verdicts.alarms(outcomes, rate)),
            "p_value": any_of([outcome.p_value for outcome in outcomes.values()]) if outcomes else None,
        }
        row |= self._figures(sample, labelled) | self._expected(sample)
        if self._inputs and "means" in outcomes:
            row |= {name: outcomes[name].statistic for name in _STATISTICS}
            row["most_moved"] = (2 * self._inputs.features.names)[outcomes["means"].column]
        return row | {f"p_{name}": outcome.p_value for name, outcome in outcomes.items()}

    def _outcomes(self, number: int, sample: Sample, labelled: Sample | None) -> Outcomes:
        outcomes = self._inputs(sample) if self._inputs and number >= self._first else {}
        if self.reference is None:
            # The stream may be of a new domain from its start, and then it does not differ from itself.
            mostly = Outcome(stats.binom.sf(sample.unknown.sum() - 1, len(sample), 0.5), 0, sample.unknown.mean())
            outcomes["unknown"] = min(outcomes.get("unknown", mostly), mostly, key=lambda outcome: outcome.p_value)
        if self._targets and number >= self._first_labelled and labelled and len(labelled) >= LEAST_WINDOW:
            outcomes |= self._targets(labelled)
        return outcomes

    def _with_labels_matched(self, sample: Sample, labelled: Sample | None) -> Outcomes:
        assert self._targets and labelled
        if (among := self._targets.matching(labelled)) is None:
            return {}
        # Rows of the targets' reference are rows of the inputs' only if both are the same data.
        shared = self._usual is self._usual_targets or (self.reference is None and self._labelled is self.stream)
        return self._targets(labelled, among) | (self._inputs(sample, among) if self._inputs and shared else {})

    def _figures(self, sample: Sample, labelled: Sample | None) -> dict[str, Any]:
        figures = {
            "unknown": float(sample.unknown.mean()),
            "discrepancy": float(sample.discrepancy.sum() / max(sample.inputs.size, 1)),
        }
        shares = zip(self.contexts, self._shares(sample).tolist(), strict=True)
        return figures | (scores(labelled) if labelled else {}) | {f"share:{name}": share for name, share in shares}

    def _expected(self, sample: Sample) -> dict[str, float]:
        """The golden set's scores, if its contexts were as common as the window's."""
        if self.golden is None or self.golden is self._labelled:
            return {}
        weights = self._shares(sample) / np.maximum(self._shares(self.golden), 1e-12)
        return {f"golden_{name}": it for name, it in scores(self.golden, weights[self.golden.contexts]).items()}

    def _shares(self, sample: Sample) -> np.ndarray:
        return np.bincount(sample.contexts, minlength=len(self.contexts)) / len(sample)
