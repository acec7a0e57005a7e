"""Time routing among up to 1,000 contexts of recipes, and check updates and switches.

python experiments/many_contexts.py recipes_40k.json.gz [--shift frequency-matched] [--seed 0]
"""

import copy
import resource
import time
from itertools import chain

import numpy as np
import torch
from benchmark import timed
from jsonargparse import auto_cli

from tddi import TDDI
from tddi.data.sequences import Sequences
from tddi.method.center import Center
from tddi.settings import Shift
from tddi.studies.benchmark import Benchmark, PackedRows
from tddi.studies.models import new_model
from tddi.studies.reading import make_benchmark
from tddi.studies.recipes.corpus import load_corpus
from tddi.studies.settings import ExperimentSettings


def learn(model: TDDI, examples: PackedRows, domain: str) -> float:
    inputs, targets = list(examples.inputs), list(examples.targets)
    return timed(lambda: model.learn(inputs, targets, domain=domain))[0]


def pieces(examples: PackedRows, count: int) -> list[PackedRows]:
    return [examples.select(rows) for rows in np.array_split(np.arange(len(examples)), count)]


def with_contexts(pretrained: TDDI, benchmark: Benchmark, count: int) -> tuple[TDDI, np.ndarray, list[float]]:
    """A model with `count` unmerged contexts, the domain of each, and the seconds that each took to add."""
    model, domains = copy.copy(pretrained), np.arange(count) % len(benchmark.trains)
    parts = chain.from_iterable(zip(*(pieces(part, -(-count // 7)) for part in benchmark.trains), strict=True))
    return model, domains, [learn(model, next(parts), str(number)) for number in range(count)]


def judged(center: Center, windows: torch.Tensor) -> np.ndarray:
    """The mean of the network's and the table's scores, where the table has one."""
    scores = [center.contradiction(windows)]
    if center.memory is not None:
        scores.append(center.memory.log_ratio(center.memory.codes(windows)))
    return np.nanmean(scores, axis=0)


@torch.inference_mode()
def plain_loop(model: TDDI, sequences: Sequences) -> np.ndarray:
    """The same discrepancy a context at a time, batched over steps, with nothing shared or pruned."""
    assert model._snapshot is not None
    shared, columns = model._snapshot.shared, []
    windows = np.array_split(sequences.windows((*shared.center.reach, 0)), 1 + sequences.size // 4096)
    for name, context in model._snapshot.contexts.items():
        states = torch.nn.functional.pad(context.processor.states(shared, sequences), (0, 0, 0, 1))
        top_down = np.concatenate([judged(shared.center, states[torch.from_numpy(batch)]) for batch in windows])
        seen = np.isin(sequences.values, context.processor.counts.vocabulary)
        bottom_up = model._snapshot.only(name).discrepancy.sums(sequences, ["bottom_up"])["bottom_up"]
        columns.append(sequences.sums(top_down * seen) + bottom_up[:, 0])
    return np.stack(columns, axis=1)


def routing(model: TDDI, inputs: list[np.ndarray]) -> tuple[float, np.ndarray]:
    model.route(inputs[:1])  # builds the look-up tables
    return timed(lambda: model.route(inputs).discrepancy.argmin(1))


def arithmetic_rate(model: TDDI, sequences: Sequences) -> None:
    """Center's arithmetic for the windows that it computes, and for all that it judges, repeats included."""
    assert model._snapshot is not None
    center, computed = model._snapshot.shared.center, []
    with center.register_forward_hook(lambda _, __, output: computed.append(len(output))):
        model.route(sequences, exact=True)
    seen = model._snapshot.discrepancy.step_scorers["top_down"].processors.seen(sequences.values).sum()
    weights = sum(part.numel() for part in center.parameters() if part.ndim == 2)
    seconds = min(timed(lambda: model.route(sequences, exact=True))[0] for _ in range(3))
    square = torch.randn(2048, 2048)
    peak = 2048**3 / min(timed(lambda: square @ square)[0] for _ in range(5))
    shares = [windows * weights / seconds / peak for windows in (sum(computed), seen)]
    print("exhaustive routing: {:.0%} of a large float32 matrix product's rate, {:.0%} with repeats".format(*shares))


def follow_switches(model: TDDI, benchmark: Benchmark) -> None:
    stream, delays, seconds = model.stream(), [], []
    for run in range(140):
        domain, wrong = run % 7, []
        for sentence in benchmark.tests[domain].inputs.select(slice(3 * run, 3 * run + 3)):
            for token in sentence.tolist():
                start = time.perf_counter()
                wrong.append(stream.step(token).domain != model.contexts[domain])
                seconds.append(time.perf_counter() - start)
        delays.append([*wrong, False].index(False) + 1)
    print(f"stream, 7 contexts: {1000 * np.median(seconds):.2f} ms a step, median delay {np.median(delays):g} tokens")


def compare_updates(pretrained: TDDI, benchmark: Benchmark) -> None:
    model, test = copy.copy(pretrained), benchmark.tests[0]
    learn(model, benchmark.trains[0], "at once")
    for part in pieces(benchmark.trains[0], 10):
        learn(model, part, "in ten updates")
    for name in model.contexts:
        accuracy = np.mean(np.concatenate(model.predict(test.inputs, domain=name)) == test.targets.values)
        print(f"cloze accuracy, learned {name}: {accuracy:.2%}")


def main(data: str, shift: Shift = "permuted", seed: int = 0) -> None:
    settings = ExperimentSettings(data=data, shift=shift, seed=seed)
    benchmark, pretrained = make_benchmark(load_corpus(data), settings), new_model(settings)
    pretrained.pretrain(benchmark.pretraining.inputs, benchmark.pretraining.targets)
    large = benchmark.pretraining.select(np.flatnonzero(benchmark.pretraining.inputs.ends <= 400_000))
    print(f"learn on {large.inputs.size:,} tokens: {learn(copy.copy(pretrained), large, 'large'):.2f} s")
    compare_updates(pretrained, benchmark)

    test = Sequences.join([part.inputs.select(slice(1429)) for part in benchmark.tests]).select(slice(10_000))
    inputs = list(test)
    merged, _, _ = with_contexts(pretrained, benchmark, 7)
    follow_switches(merged, benchmark)
    arithmetic_rate(merged, test)
    unmerged, domains, _ = with_contexts(pretrained, benchmark, 105)
    loop, reference = timed(lambda: domains[plain_loop(unmerged, test).argmin(1)])
    print(f"routing {len(test):,} sentences, a plain loop over 105 contexts: {loop:.2f} s")
    for name, model in (("105 contexts", unmerged), ("7 merged contexts", merged)):
        seconds, best = routing(model, inputs)
        print(
            f"  {name}: {seconds:.2f} s, {loop / seconds:.1f}x, same domain {np.mean(domains[best] == reference):.2%}"
        )

    many, _, adding = with_contexts(pretrained, benchmark, 1000)
    hundred = copy.copy(many)
    for name in many.contexts[100:]:
        hundred.forget(name)
    few_seconds, many_seconds = routing(hundred, inputs)[0], routing(many, inputs)[0]
    print(
        f"routing among 100 contexts {few_seconds:.2f} s, 1,000 {many_seconds:.2f} s: {many_seconds / few_seconds:.1f}x"
    )
    print(f"adding contexts 10-19 {np.median(adding[9:19]):.3f} s each, the last ten {np.median(adding[-10:]):.3f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    auto_cli(main)
