"""Measure a model and the counting routers on a benchmark's test sentences."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from tddi.baselines.counting import CountingRouter, SharedTrigramRouter, TrigramRouter, UnigramRouter
from tddi.data.sequences import Examples, Sequences
from tddi.data.tokenizer import RECIPE_BUCKETS
from tddi.model import TDDI
from tddi.studies.benchmark import Benchmark, first_rows
from tddi.studies.metrics import auroc, calibration_error, choices_by_tokens_seen

# Sentences of each domain, for the figures that are taken per token and so need fewer.
PER_TOKEN_SENTENCES = 1000
STAGE_SENTENCES = 100
_HARD_TOKENS = 2


def sample_sizes(benchmark: Benchmark) -> dict[str, int]:
    """How many sentences each kind of figure rests on."""
    most = {"test": np.inf, "per_token": PER_TOKEN_SENTENCES, "stage": STAGE_SENTENCES}
    return {f"{kind}_sentences": int(sum(min(len(test), most[kind]) for test in benchmark.tests)) for kind in most}


def counting_routers(benchmark: Benchmark, contexts: Iterable[Examples]) -> dict[str, CountingRouter]:
    """The baselines, with a context for each of TDDI's, on the same data."""
    routers: dict[str, CountingRouter] = {
        "unigram": UnigramRouter(RECIPE_BUCKETS),
        "trigram": TrigramRouter(RECIPE_BUCKETS),
        "shared_trigram": SharedTrigramRouter(RECIPE_BUCKETS, benchmark.pretraining.targets),
    }
    for examples in contexts:
        for router in routers.values():
            router.learn(examples)
    return routers


def routing_errors(
    model: TDDI, baselines: dict[str, CountingRouter], benchmark: Benchmark, owners: np.ndarray
) -> dict[str, Any]:
    """Each router's blind errors, and TDDI's confusion matrix. `owners` is the domain of each context."""
    wrong, wrong_steps, confusion = defaultdict(list), defaultdict(list), []
    for domain, test in enumerate(benchmark.tests):
        top_down, bottom_up = model.terms(test.inputs)
        costs = {"tddi": top_down + bottom_up, "top_down": top_down}
        costs |= {name: router.surprise(test.inputs) for name, router in baselines.items()}
        for name, cost in costs.items():
            choices = owners[choices_by_tokens_seen(cost, test.inputs)]
            wrong[name].append(choices != domain)
            wrong_steps[name].append(owners[cost.argmin(1)][test.inputs.positions > 0] != domain)
            if name == "tddi":
                confusion.append(np.bincount(choices[-1], minlength=len(benchmark.tests)).tolist())
    routers = {}
    for name in wrong:
        *curve, whole = np.concatenate(wrong[name], axis=1).mean(1).tolist()
        routers[name] = {
            "error_sequence": whole,
            "error_first_4": curve[3],
            "error_step_blind": float(np.concatenate(wrong_steps[name]).mean()),
            "error_by_tokens_seen": curve,
        }
    return {"routers": routers, "confusion": confusion}


def per_token_metrics(model: TDDI, benchmark: Benchmark, membership: np.ndarray) -> dict[str, float]:
    """Cloze accuracy routed and with the domain's largest context given, and the paper's oracle-step error."""
    outcomes = defaultdict(list)
    for domain, test in enumerate(benchmark.tests):
        name = model.contexts[membership[:, domain].argmax()]
        sample = first_rows(test, PER_TOKEN_SENTENCES)
        choices = membership.argmax(1)[np.add(*model.terms(sample.inputs, oracle=name)).argmin(1)]
        outcomes["error_step_oracle"].append(choices[sample.inputs.positions > 0] != domain)
        outcomes["accuracy_routed"].append(_hits(model, sample))
        outcomes["accuracy_oracle"].append(_hits(model, sample, name))
    return {metric: float(np.concatenate(parts).mean()) for metric, parts in outcomes.items()}


def trust_metrics(model: TDDI, benchmark: Benchmark, owners: np.ndarray) -> dict[str, float]:
    """How well "unknown" finds one more domain, and how honest probabilities are where routing is hard."""
    samples = [test.inputs.select(slice(PER_TOKEN_SENTENCES)) for test in benchmark.tests]
    known, unseen = (
        model.route(Sequences.join(samples)),
        model.route(benchmark.unseen.inputs.select(slice(PER_TOKEN_SENTENCES))),
    )
    by_context = model.route(Sequences.join(samples).first(_HARD_TOKENS)).probabilities
    by_domain = by_context @ np.eye(len(samples))[owners]
    truth = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    return {
        "unknown_auroc": auroc(known.novelty, unseen.novelty),
        "unknown_found": float(unseen.unknown.mean()),
        "unknown_false_alarms": float(known.unknown.mean()),
        "calibration_error_first_2": calibration_error(by_domain.max(1), by_domain.argmax(1) == truth),
    }


def stage_scores(model: TDDI, benchmark: Benchmark, membership: np.ndarray) -> tuple[list[float], list[float]]:
    """Routed accuracy and routing error on every domain, learned yet or not."""
    samples = [first_rows(test, STAGE_SENTENCES) for test in benchmark.tests]
    if not model.contexts:
        return [0.0] * len(samples), [1.0] * len(samples)
    wrong = (membership.argmax(1)[model.route(own.inputs).best] != domain for domain, own in enumerate(samples))
    return [float(_hits(model, own).mean()) for own in samples], [float(own.mean()) for own in wrong]


def fingerprint(model: TDDI, benchmark: Benchmark, name: str) -> str:
    """A hash of every bit that a context outputs on some test sentences."""
    inputs = benchmark.tests[benchmark.names.index(name)].inputs.select(slice(STAGE_SENTENCES))
    states = np.concatenate(model.macro_states(inputs, domain=name))
    return hashlib.sha256(states.tobytes() + repr(model.predict(inputs, domain=name)).encode()).hexdigest()


def _hits(model: TDDI, rows: Any, domain: str | None = None) -> np.ndarray:
    return np.fromiter(chain.from_iterable(model.predict(rows.inputs, domain=domain)), object) == rows.targets.values
