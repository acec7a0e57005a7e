"""How much perplexity and time does it cost to let the router pick a LoRA adapter from the prompt?

python experiments/adapters.py genres.jsonl.gz --domains '[atis, email, reviews]'
"""

import math
import random
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from jsonargparse import auto_cli
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import tddi
from tddi.experts.layers import BASE

Texts = list[list[int]]
SHORTEST, LONGEST, BATCH = 8, 32, 8


def main(
    data: str,
    domains: list[str] | None = None,
    model: str = "distilbert/distilgpt2",
    steps: int = 30,
    held_out: int = 60,
    seed: int = 0,
) -> None:
    """Train an adapter and a context for each domain, and continue held-out texts from their first half.

    Args:
        data: A file with the columns `domain` and `tokens` or `text`.
        domains: Two or more of its domains; by default the first three.
        model: A causal language model.
        steps: Gradient steps of each adapter.
        held_out: Texts of each domain to evaluate on.
        seed: Decides the split and the training.
    """
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(model)
    texts = read_texts(data, domains, tokenizer, seed)
    if len(texts) < 2 or min(map(len, texts.values())) <= held_out:
        sizes = {domain: len(rows) for domain, rows in texts.items()}
        raise SystemExit(f"needs two domains of over {held_out} texts with {SHORTEST} tokens or more, but got {sizes}")
    # PEFT does not take every name.
    adapters = {domain: f"adapter{number}" for number, domain in enumerate(texts)}
    config = partial(LoraConfig, task_type="CAUSAL_LM", lora_alpha=16, target_modules="all-linear")
    lora = get_peft_model(AutoModelForCausalLM.from_pretrained(model), config())
    router = tddi.DomainRouter(seed=seed)
    for domain, adapter in adapters.items():
        lora.add_adapter(adapter, config())
        train(lora, adapter, texts[domain][held_out:], steps, seed)
        router.learn(tokenizer.batch_decode(texts[domain][held_out:]), domain=domain)
    lora.eval()
    torch.set_grad_enabled(False)

    pairs = sorted(((ids, domain) for domain in texts for ids in texts[domain][:held_out]), key=lambda p: len(p[0]))
    tests, truth = [ids for ids, _ in pairs], [domain for _, domain in pairs]
    prompts = tokenizer.batch_decode([ids[: len(ids) // 2] for ids in tests])
    routing = router.route(prompts)
    errors = statistics.mean(routed != true for routed, true in zip(routing.domains, truth, strict=True))
    print(f"{len(tests)} prompts from {', '.join(texts)}: {errors:.1%} misrouted, {routing.unknown.mean():.1%} unknown")

    routed = tddi.RoutedAdapters(router, lora, adapters)
    following = dict(zip(texts, [*list(texts)[1:], *texts], strict=False))
    trials = {
        "true adapter (oracle)": (lora, {"adapter_names": [adapters[domain] for domain in truth]}),
        "routed": (routed, {"route_on": prompts}),
        "base model": (lora, {"adapter_names": [BASE] * len(tests)}),
        "wrong adapter": (lora, {"adapter_names": [adapters[following[domain]] for domain in truth]}),
    }
    results = {name: perplexity(module, tests, **per_row) for name, (module, per_row) in trials.items()}
    for name, result in results.items():
        print(f"{name:24}perplexity {result:8.2f}  {result / results['true adapter (oracle)'] - 1:+7.1%}")

    for size in (1, BATCH):
        sample = random.Random(seed).sample(tests, min(size, len(tests)))
        batch = padded(sample)
        choose = partial(routed.choose, **batch, route_on=tokenizer.batch_decode(sample))
        choosing, forward = seconds(choose), seconds(partial(lora, **batch, adapter_names=choose()))
        print(f"batch of {size}: routing {choosing * 1e3:.2f} ms, forward {forward * 1e3:.1f} ms", end=", ")
        print(f"so routing adds {choosing / forward:.1%}")


def read_texts(data: str, domains: list[str] | None, tokenizer: Any, seed: int) -> dict[str, Texts]:
    """Each domain's token ids, shuffled. Repeats are dropped, so that no held-out text is trained on."""
    table = tddi.read(data)
    texts = [" ".join(tokens) for tokens in table["tokens"]] if "tokens" in table.column_names else list(table["text"])
    names = [str(domain) for domain in table["domain"]]
    encoded = tokenizer(texts, truncation=True, max_length=LONGEST)["input_ids"]
    distinct = list(
        {tuple(ids): name for ids, name in zip(encoded, names, strict=True) if len(ids) >= SHORTEST}.items()
    )
    random.Random(seed).shuffle(distinct)
    domains = domains or list(dict.fromkeys(names))[:3]
    return {domain: [list(ids) for ids, name in distinct if name == domain] for domain in domains}


def train(lora: PeftModel, adapter: str, texts: Texts, steps: int, seed: int) -> None:
    lora.train().set_adapter(adapter)
    optimizer = torch.optim.AdamW([weight for weight in lora.parameters() if weight.requires_grad], lr=2e-3)
    schedule, rng = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps), random.Random(seed)
    for _ in range(steps):
        batch = padded(rng.choices(texts, k=BATCH))
        lora(**batch, labels=batch["input_ids"].where(batch["attention_mask"].bool(), -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def perplexity(module: torch.nn.Module, texts: Texts, **per_row: list[Any]) -> float:
    """Of the second half of each text, given the first."""
    nats, tokens = 0.0, 0
    for rows in (slice(start, start + BATCH) for start in range(0, len(texts), BATCH)):
        logits = module(**padded(texts[rows]), **{name: values[rows] for name, values in per_row.items()}).logits
        for ids, scores in zip(texts[rows], logits, strict=True):
            half = len(ids) // 2
            predicted, continuation = scores[half - 1 : len(ids) - 1], torch.tensor(ids[half:])
            nats += torch.nn.functional.cross_entropy(predicted, continuation, reduction="sum").item()
            tokens += len(continuation)
    return math.exp(nats / tokens)


def padded(texts: Texts) -> dict[str, torch.Tensor]:
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in texts], batch_first=True, padding_value=-1)
    return {"input_ids": ids.clamp(0), "attention_mask": (ids >= 0).long()}


def seconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=9))


if __name__ == "__main__":
    auto_cli(main)
