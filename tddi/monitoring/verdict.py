"""From a window's tests to one verdict."""

from collections.abc import Callable

from tddi.monitoring.two_sample import Outcomes

STABLE, TOO_SMALL, REFERENCE, UNTESTED = "stable", "too small", "reference", "no reference"
NEW, RECURRING, INPUTS = "new domain", "recurring context", "input drift"
LABELS, CONCEPT = "label shift", "concept drift"
DRIFTS = (NEW, RECURRING, INPUTS, LABELS, CONCEPT)


def alarms(outcomes: Outcomes, rate: float) -> list[str]:
    """The tests that fail when each has an equal part of the false-alarm rate."""
    return [name for name, outcome in outcomes.items() if outcome.p_value < rate / len(outcomes)]


def verdict(outcomes: Outcomes, rate: float, with_labels_matched: Callable[[], Outcomes]) -> str:
    """`with_labels_matched` repeats what tests it can against a reference that has the window's shares of labels."""
    raised = set(alarms(outcomes, rate))
    if not raised:
        return STABLE

    # Once there is an alarm, naming its cause adds no false one, and so needs less proof.
    def moved(name: str) -> bool:
        return name in outcomes and outcomes[name].p_value < rate

    if moved("labels"):
        explained = {name for name, outcome in with_labels_matched().items() if outcome.p_value >= rate}
        if raised - {"labels"} <= explained:
            return LABELS
    if raised & {"unknown", "discrepancy"}:
        return NEW
    if raised <= {"labels", "error"}:
        return CONCEPT
    return RECURRING if moved("shares") else INPUTS
