"""Bring what earlier releases saved to the current format.

The numbers here are the weights that those releases routed with. They must never follow a change of the defaults.
"""

import re

import torch

from tddi.persistence.contents import Manifest, Tensors
from tddi.statistics.counts import Counts

_SHARED_NAMES = {
    r"(processor|center|action_model)\.": r"\1.module.",
    r"output\.": "action_model.output.",
    r"memory\.": "center.memory.",
}
_CONTEXT_NAMES = {
    r"embedding$": "processor.embedding",
    r"processor\.": "processor.network.module.",
    r"(vocabulary|pairs)$": r"processor.counts.\1",
    r"clues\.": "processor.unseen_words.",
    r"windows\.": "processor.moments.",
    r"lessons\.": "head.",
    r"grams?[._]": "terms.bottom_up.",
}


def migrate(manifest: Manifest, groups: dict[str, Tensors]) -> tuple[Manifest, dict[str, Tensors]]:
    if manifest["format"] >= 4:
        return manifest, groups
    manifest = manifest | {"tokenizer": manifest["tokenizer"] | {"cuts_codes": False}}
    return (manifest, groups) if manifest["schema"] is None else _from_format_3(manifest, groups)


def _from_format_3(manifest: Manifest, groups: dict[str, Tensors]) -> tuple[Manifest, dict[str, Tensors]]:
    """Formats 1 and 2 are format 3 with fewer fields."""
    schema, shared = {"task": "classes"} | manifest["schema"], _renamed(groups["shared"], _SHARED_NAMES)
    counts_ngrams, has_memory = schema.pop("grams", False), "center.memory.marginal.hashes" in shared
    spread, one_step = schema.pop("spread", None), schema.pop("one_step", False)
    if schema["form"] == "vectors":
        variant = "vectors"
        schema |= {"features": len(spread), "common_spread": spread if one_step else None}
    else:
        variant = "paper" if manifest["settings"]["preset"] == "paper" else "tokens" if counts_ngrams else "cloze"
    if schema["task"] is None:
        unused = ("action_model.", "processor.") if variant == "vectors" else ("action_model.",)
        shared = {name: tensor for name, tensor in shared.items() if not name.startswith(unused)}
    groups, contexts = groups | {"shared": shared}, []
    for number, entry in enumerate(manifest["contexts"]):
        tensors = groups[f"context{number}"]
        if not counts_ngrams:  # they were saved empty
            tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("gram_")}
        steps = entry["steps_seen"] if variant == "vectors" else int(tensors["pairs"][:, 2].sum())
        contexts.append(
            entry
            | dict.fromkeys(("sequences", "unique_sequences", "repetitive"), 0)
            | {"steps": steps, "gradient_steps": entry.get("steps_trained", 0)}
        )
        renamed = groups[f"context{number}"] = _renamed(tensors, _CONTEXT_NAMES)
        renamed |= _trials(renamed.pop("held_out_scores"))
        if variant == "cloze":
            renamed |= _unigrams(tensors)
        if variant == "vectors":
            mean, spreads = scale = renamed.pop("scale")
            processor = {"columns": torch.stack([mean, spreads**2]), "frames": steps, "one_step": one_step}
            processor |= {"first_scale": scale} if schema["task"] else {}
            renamed |= {f"processor.{name}": torch.as_tensor(value) for name, value in processor.items()}
    terms = _terms(variant, schema.get("spelled", False), 0.5 if has_memory else 0.0)
    changed = {"variant": variant, "schema": schema, "terms": terms, "contexts": contexts, "sign_weights": {}}
    return manifest | changed, groups


def _terms(variant: str, spelled: bool, memory: float) -> Manifest:
    if variant == "vectors":
        return {
            "top_down": {"type": "FrameTopDown", "weight": 1.0, "novelty_weight": 0.0, "center": 0.5},
            "bottom_up": {"type": "FrameBottomUp", "weight": 2.0, "novelty_weight": 0.0},
            "innovation_size": {"type": "InnovationSize", "weight": 0.0, "novelty_weight": 1.0},
        }
    weight = 1.0 if variant != "tokens" else 0.25 if spelled else 0.5
    top_down = {"type": "TopDown", "weight": weight, "novelty_weight": weight, "memory": memory}
    terms: Manifest = {"top_down": top_down | {"judges_unseen": variant == "paper"}}
    if variant == "cloze":
        terms["bottom_up"] = {"type": "Unigram", "weight": 1.0, "novelty_weight": 0.5}
    if variant == "tokens":
        views = {"words": 0.5, "shapes": 0.5, "letters": 0.5} if spelled else {"ids": 1.0}
        terms["bottom_up"] = {"type": "NGrams", "weight": 1.0, "novelty_weight": 0.5, "views": views}
    return terms


def _trials(held_out_scores: torch.Tensor) -> Tensors:
    """A row held a sequence's length, the scores of its first and later steps, their squares, and its top-down term."""
    lengths, first, later, _, top_down = held_out_scores.float().T
    trials = {"evidence": lengths, "surprise": (first + later) / lengths, "top_down": top_down / lengths}
    trials |= {
        "sizes": torch.full_like(lengths, torch.inf),
        "start": (lengths > 1) * (first - later / (lengths - 1).clip(1)),
    }
    return {f"trials.{name}": array.contiguous() for name, array in trials.items() if len(lengths)}


def _unigrams(tensors: Tensors) -> Tensors:
    token, label, count = tensors["pairs"].numpy().T
    counts = Counts.tally(tensors["vocabulary"].numpy()[token], 0 * label, count)
    return {f"terms.bottom_up.{name}": torch.from_numpy(array) for name, array in counts.arrays().items()}


def _renamed(tensors: Tensors, names: dict[str, str]) -> Tensors:
    """Each name is changed by the first pattern that matches its start."""

    def new(name: str) -> str:
        return next((re.sub(old, now, name, count=1) for old, now in names.items() if re.match(old, name)), name)

    return {new(name): tensor for name, tensor in tensors.items()}
