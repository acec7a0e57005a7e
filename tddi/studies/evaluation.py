"""Measure a model and the counting routers on a benchmark's test sentences."""

import hashlib
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from tddi.baselines.counting import CountingRouter, SharedTrigramRouter, TrigramRouter, UnigramRouter
from tddi.data.sequences import Examples
from tddi.data.tokenizer import RECIPE_BUCKETS
from tddi.model import TDDI
from tddi.studies.benchmark import Benchmark
from tddi.studies.metrics import choices_by_tokens_seen

# Sentences of each domain, for the figures that are taken per token and so need fewer.
_PER_TOKEN_SENTENCES = 1000
_STAGE_SENTENCES = 100


def counting_routers(benchmark: Benchmark) -> dict[str, CountingRouter]:
    """The baselines, trained on what TDDI was."""
    targets = benchmark.pretraining.inputs.holding(benchmark.pretraining.labels)
    routers: dict[str, CountingRouter] = {
        "unigram": UnigramRouter(RECIPE_BUCKETS),
        "trigram": TrigramRouter(RECIPE_BUCKETS),
        "shared_trigram": SharedTrigramRouter(RECIPE_BUCKETS, targets),
    }
    for examples in benchmark.train:
        for router in routers.values():
            router.learn(examples)
    return routers


def routing_errors(model: TDDI, baselines: dict[str, CountingRouter], benchmark: Benchmark) -> dict[str, Any]:
    """Each router's blind errors, and TDDI's confusion matrix."""
    wrong, wrong_steps, confusion = defaultdict(list), defaultdict(list), []
    for domain, test in enumerate(benchmark.test):
        top_down, bottom_up = model.terms(test.inputs)
        costs = {"tddi": top_down + bottom_up, "top_down": top_down}
        costs |= {name: router.surprise(test.inputs) for name, router in baselines.items()}
        for name, cost in costs.items():
            choices = choices_by_tokens_seen(cost, test.inputs)
            wrong[name].append(choices != domain)
            wrong_steps[name].append(cost.argmin(1)[test.inputs.positions > 0] != domain)
            if name == "tddi":
                confusion.append(np.bincount(choices[-1], minlength=len(benchmark.test)).tolist())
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


def per_token_metrics(model: TDDI, benchmark: Benchmark) -> dict[str, float]:
    """Cloze accuracy routed and with the domain given, and the paper's oracle-step error."""
    outcomes = defaultdict(list)
    for domain, (name, test) in enumerate(zip(benchmark.names, benchmark.test, strict=True)):
        sample = test.select(slice(_PER_TOKEN_SENTENCES))
        choices = np.add(*model.terms(sample.inputs, oracle=name)).argmin(1)
        outcomes["error_step_oracle"].append(choices[sample.inputs.positions > 0] != domain)
        outcomes["accuracy_routed"].append(_hits(model, sample))
        outcomes["accuracy_oracle"].append(_hits(model, sample, name))
    return {metric: float(np.concatenate(parts).mean()) for metric, parts in outcomes.items()}


def stage_accuracy(model: TDDI, benchmark: Benchmark) -> list[float]:
    """Routed accuracy on every domain, learned yet or not."""
    return [float(_hits(model, test.select(slice(_STAGE_SENTENCES))).mean()) for test in benchmark.test]


def fingerprint(model: TDDI, benchmark: Benchmark, name: str) -> str:
    """A hash of every bit that a context outputs on some test sentences."""
    inputs = benchmark.test[benchmark.names.index(name)].inputs.select(slice(_STAGE_SENTENCES))
    states = np.concatenate(model.macro_states(inputs, domain=name))
    return hashlib.sha256(states.tobytes() + repr(model.predict(inputs, domain=name)).encode()).hexdigest()


def _hits(model: TDDI, examples: Examples, domain: str | None = None) -> np.ndarray:
    return np.fromiter(chain.from_iterable(model.predict(examples.inputs, domain=domain)), int) == examples.labels
