"""Route labelled rows a batch at a time, and keep only totals."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tddi.data.validation import plain
from tddi.evaluation.alarms import Alarms
from tddi.evaluation.calibration import Reliability
from tddi.evaluation.confusions import Confusions
from tddi.evaluation.intervals import f1, share
from tddi.evaluation.task import TaskScore
from tddi.io.layout import Rows
from tddi.routing.result import Routing

MOST_UNKNOWN_DOMAINS, OTHERS = 1000, "(all others)"


@dataclass
class _Counts:
    """Of one domain. `false_hits` are other known domains' rows that its context won."""

    rows: int = 0
    hits: int = 0
    false_hits: int = 0
    alarms: int = 0
    task_score: float = 0
    targets: float = 0


class Tally:
    """A row is *known* if the model has a context with its domain's name."""

    def __init__(self, model: Any) -> None:
        self._model, self._snapshot = model, model._trained()
        self._known = {name: _Counts() for name in model.contexts}
        self._unknown: dict[str, _Counts] = defaultdict(_Counts)
        self._confusions, self._missed = Confusions(), Confusions()
        self._reliability, self._alarms = Reliability(), Alarms()
        self._task: TaskScore | None = None
        self._rows = self._accepted_hits = 0

    def add(self, rows: Rows) -> None:
        if rows.domains is None and rows.targets is None:
            wanted = "domains or targets" if self._model.settings.has_targets else "domains"
            raise ValueError(f"there are no {wanted} to score against; name their column, as in --domain intent")
        # Packed here, so that an encoder runs once.
        if rows.targets is None:
            inputs = self._model._pack(rows.inputs, self._snapshot)[0]
        else:
            inputs, _, targets = self._model._examples(rows.inputs, rows.targets, self._snapshot)
        routing = self._model.route(inputs)
        self._rows += len(rows)
        counts = [] if rows.domains is None else self._add_routing(rows, rows.domains, routing)
        if rows.targets is None:
            return
        answers = self._model.predict(inputs, routing=routing)
        if targets.per_sequence:
            truth, owners = np.array(list(map(plain, rows.targets)), object), np.arange(len(rows))
        else:
            truth, owners = np.array(targets.names, object)[targets.indices], inputs.rows
            answers = [answer for row in answers for answer in row]
        self._task = self._task or TaskScore(targets.task == "regression")
        for own, (score, scored) in zip(
            counts, self._task.add(truth, np.array(answers, object), owners).tolist(), strict=False
        ):
            own.task_score += score
            own.targets += scored

    def _add_routing(self, rows: Rows, domains: list[str], routing: Routing) -> list[_Counts]:
        """Returns the counts of each row's domain."""
        if "" in domains:
            raise ValueError(f"the domain at {rows.place(domains.index(''))} is missing")
        counts, contexts = [], routing.domains
        for row, (domain, context, alarm) in enumerate(zip(domains, contexts, routing.unknown.tolist(), strict=True)):
            if domain not in self._known:
                listed = domain in self._unknown or len(self._unknown) < MOST_UNKNOWN_DOMAINS
                own = self._unknown[domain := domain if listed else OTHERS]
                if not alarm:
                    self._missed.add(domain, context, rows, row)
            elif (own := self._known[domain]) is self._known[context]:
                own.hits += 1
                self._accepted_hits += not alarm
            else:
                self._known[context].false_hits += 1
                self._confusions.add(domain, context, rows, row)
            own.rows += 1
            own.alarms += alarm
            counts.append(own)
        known = np.array([domain in self._known for domain in domains])
        correct = np.array([domain == context for domain, context in zip(domains, contexts, strict=True)])
        self._reliability.add(routing.probabilities.max(1)[known], correct[known])
        self._alarms.add(routing.p_values, known)
        return counts

    def results(self) -> dict[str, Any]:
        """Plain numbers, lists and dicts. A figure that the data cannot give is None."""
        if not self._rows:
            raise ValueError("there are no rows to evaluate")
        domains = {name: self._of_known(own) for name, own in self._known.items() if own.rows or own.false_hits}
        known, hits = (sum(getattr(own, name) for own in self._known.values()) for name in ("rows", "hits"))
        unknown, caught = (sum(getattr(own, name) for own in self._unknown.values()) for name in ("rows", "alarms"))
        novelty = {
            "rate": self._model.false_alarm_rate,
            "judged": self._alarms.judged,
            **share("false_alarms", sum(own.alarms for own in self._known.values()), known),
            **share("caught", caught, unknown),
            **self._alarms.results(),
            "missed": self._missed.commonest(),
        }
        return {
            "rows": self._rows,
            "known_rows": known,
            "unknown_rows": unknown,
            **share("error", known - hits, known),
            "macro_f1": float(np.mean([own["f1"] for own in domains.values()])) if domains else None,
            **share("open_set_error", known + unknown - self._accepted_hits - caught, known + unknown),
            "domains": domains,
            "unknown_domains": {
                name: {"rows": own.rows} | share("caught", own.alarms, own.rows) | self._task_of(own)
                for name, own in self._unknown.items()
            },
            "untested": [name for name, own in self._known.items() if not own.rows],
            "confusions": self._confusions.commonest(),
            "calibration": self._reliability.results(),
            "unknown": novelty if self._alarms.judged else None,
            "task": self._task and self._task.results(),
        }

    def _of_known(self, own: _Counts) -> dict[str, Any]:
        errors, won = own.rows - own.hits, own.hits + own.false_hits
        return {
            "rows": own.rows,
            "errors": errors,
            **share("error", errors, own.rows),
            "precision": own.hits / won if won else None,
            **f1(own.hits, errors + own.false_hits),
            "false_alarms": own.alarms / own.rows if own.rows else None,
            **self._task_of(own),
        }

    def _task_of(self, own: _Counts) -> dict[str, Any]:
        return {self._task.name: own.task_score / own.targets if own.targets else None} if self._task else {}
