"""How often do chat prompts reach the wrong adapter, when they are routed whole and when on the user's turns?

python experiments/chats.py train.jsonl.gz test.jsonl.gz --column topic
"""

import random
from pathlib import Path

import numpy as np
from jsonargparse import auto_cli
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import tddi
from tddi.experts.layers import BASE

SYSTEMS = {
    "usual": "You are a helpful assistant.",
    "changed": "You work for a travel agency and its bank.\n\nAnswer briefly, and never give out a card number.",
}


def main(
    train: str,
    test: str,
    column: str = "domain",
    tokenizer: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    templates: list[str] | None = None,
    requests: int = 1000,
    seed: int = 0,
) -> None:
    """Route held-out requests inside a chat template, and print the shares that are misrouted and unknown.

    Args:
        train: A file with the columns `text` and `column`.
        test: Another such file.
        column: The column that names the domains.
        tokenizer: The tokenizer of a chat model.
        templates: Files with other chat templates to try after its own.
        requests: How many test rows to route.
        seed: Decides which.
    """
    chat_tokenizer = AutoTokenizer.from_pretrained(tokenizer, padding_side="left")
    examples, tests = (list(zip(table["text"], table[column], strict=True)) for table in map(tddi.read, (train, test)))
    texts, truth = zip(*random.Random(seed).sample(tests, min(requests, len(tests))), strict=True)
    adapters = {domain: f"adapter{number}" for number, domain in enumerate(sorted({name for _, name in examples}))}
    # Only the choice of adapters is measured, so any model will do.
    model = get_peft_model(
        LlamaForCausalLM(LlamaConfig(hidden_size=32, intermediate_size=8, num_hidden_layers=1)), LoraConfig()
    )
    for adapter in adapters.values():
        model.add_adapter(adapter, LoraConfig())

    def chats(rows: list[str], system: str) -> list[list[dict[str, str]]]:
        return [[{"role": "system", "content": SYSTEMS[system]}, {"role": "user", "content": row}] for row in rows]

    def prompts(rows: list[str], system: str) -> list[str]:
        return chat_tokenizer.apply_chat_template(chats(rows, system), tokenize=False, add_generation_prompt=True)

    def learned(templated: bool) -> tddi.DomainRouter:
        router = tddi.DomainRouter(seed=seed)
        for domain in adapters:
            rows = [text for text, name in examples if name == domain]
            router.learn(prompts(rows, "usual") if templated else rows, domain=domain)
        return router

    def report(name: str, router: tddi.DomainRouter, call: dict[str, object], tokenizer: object = None) -> None:
        best, chosen = (
            np.array(tddi.RoutedAdapters(router, model, adapters, fallback, tokenizer=tokenizer).choose(**call))
            for fallback in (None, BASE)
        )
        wrong = best != [adapters[domain] for domain in truth]
        print(f"{name:64}{wrong.mean():6.1%} misrouted {np.mean(chosen == BASE):7.1%} unknown")

    plain, rows = learned(templated=False), list(texts)
    report("bare requests", plain, {"route_on": rows})
    templated = learned(templated=True)
    for system in SYSTEMS:
        report(f"learned from prompts, {system} system prompt: whole", templated, {"route_on": prompts(rows, system)})
    others = {Path(path).stem: Path(path).read_text() for path in templates or []}
    for name, template in {"own template": chat_tokenizer.chat_template, **others}.items():
        chat_tokenizer.chat_template = template
        for system in SYSTEMS:
            report(f"{name}, {system} system prompt: whole", plain, {"route_on": prompts(rows, system)})
            ids = chat_tokenizer(prompts(rows, system), padding=True, return_tensors="pt")
            report(f"{name}, {system} system prompt: user's turns in ids", plain, dict(ids), chat_tokenizer)


if __name__ == "__main__":
    auto_cli(main)
