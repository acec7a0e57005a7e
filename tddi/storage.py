"""A model as a folder: a JSON manifest that names one safetensors file."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from filelock import FileLock
from torch import Tensor

from tddi.contexts.observations import Observations
from tddi.contexts.windows import Inbox, Position
from tddi.data.counts import Counts
from tddi.data.inputs import Targets
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import Tokenizer
from tddi.files import write_atomically
from tddi.nets.context import Context, Head
from tddi.nets.parts import OwnParts, Parts, assemble
from tddi.nets.shared import Schema, Shared
from tddi.settings import Settings, Training
from tddi.snapshot import Snapshot

FORMAT = 2
MANIFEST = "tddi.json"
_CONTEXT_NUMBERS = ("steps_trained", "background_weight")
_CONTEXT_ARRAYS = ("held_out_scores", "temperature_losses")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_LEFT_OVER = re.compile(r"tensors-[0-9a-f]{16}\.safetensors|\.(tensors-.*|tddi\.json)\.\d+\.partial")

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Stored:
    settings: Settings
    tokenizer: Tokenizer
    own_parts: OwnParts
    snapshot: Snapshot | None
    inbox: Inbox


def save(stored: Stored, folder: Path) -> None:
    """The tensors go to a new file, and replacing the manifest is the one step that switches to it."""
    groups: dict[str, Tensors] = {}
    described = _describe_snapshot(stored.snapshot, groups) | _describe_inbox(stored.inbox, groups)
    content = safetensors.torch.save(
        {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
    )
    digest = hashlib.sha256(content).hexdigest()
    manifest = {
        "format": FORMAT,
        "tensors_sha256": digest,
        "settings": asdict(stored.settings),
        "tokenizer": asdict(stored.tokenizer),
        "own_parts": stored.own_parts.names,
        **described,
    }
    # NumPy scalars can stand among the settings.
    text = json.dumps(manifest, indent=1, default=lambda number: number.item())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".tddi.lock"):
        write_atomically(folder / _tensor_file(digest), content)
        write_atomically(folder / MANIFEST, text.encode())
        for path in folder.iterdir():
            if _LEFT_OVER.fullmatch(path.name) and path.name != _tensor_file(digest):
                path.unlink()


def load(folder: Path, own_parts: OwnParts, device: torch.device) -> Stored:
    with _reading(folder) as manifest:
        _check_parts(manifest, own_parts, folder)
        # Building networks draws starting weights.
        with torch.random.fork_rng([]), torch.inference_mode(False):
            return _rebuild(manifest, _read_tensors(folder, manifest["tensors_sha256"]), own_parts, device)


def read_settings(folder: Path) -> Settings:
    with _reading(folder) as manifest:
        return _settings(manifest)


@contextmanager
def _reading(folder: Path) -> Iterator[dict[str, Any]]:
    """The manifest; what does not fit it is reported as damage."""
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"{folder} has format {manifest['format']}, not {FORMAT}; upgrade tddi to open it")
        yield manifest
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ValueError(f"{folder} is damaged, or does not fit the parts given ({cause})") from error


def _settings(manifest: dict[str, Any]) -> Settings:
    return Settings(**manifest["settings"] | {"training": Training(**manifest["settings"]["training"])})


def _tensor_file(digest: str) -> str:
    return f"tensors-{digest[:16]}.safetensors"


def _describe_snapshot(snapshot: Snapshot | None, groups: dict[str, Tensors]) -> dict[str, Any]:
    """Its part of the manifest; its tensors go into `groups`."""
    if snapshot is None:
        return {"schema": None, "contexts": []}
    groups["shared"] = snapshot.shared.state_dict()
    entries = []
    for number, (name, context) in enumerate(snapshot.contexts.items()):
        arrays = _arrays(context.counts, "vocabulary", "pairs") | _arrays(context, *_CONTEXT_ARRAYS)
        groups[f"context{number}"] = context.state_dict() | arrays
        entries.append({"name": name} | {key: getattr(context, key) for key in ("labels", *_CONTEXT_NUMBERS)})
    return {"schema": asdict(snapshot.shared.schema), "contexts": entries}


def _describe_inbox(inbox: Inbox, groups: dict[str, Tensors]) -> dict[str, Any]:
    pending = None
    if parts := inbox.parts:
        joined = Observations.join(parts)
        arrays = _arrays(joined.inputs, "values", "lengths") | _arrays(joined.targets, "indices")
        groups["pending"] = arrays | _arrays(joined, "arrivals")
        pending = {"names": joined.targets.names, "per_sequence": joined.targets.per_sequence}
    return {"stream": asdict(inbox.position), "pending": pending}


def _arrays(owner: object, *names: str) -> Tensors:
    return {name: torch.tensor(getattr(owner, name)) for name in names}


def _check_parts(manifest: dict[str, Any], own_parts: OwnParts, folder: Path) -> None:
    if manifest["own_parts"] != own_parts.names:
        raise ValueError(
            f"{folder} was saved with its own {manifest['own_parts']}, but load was given {own_parts.names}; "
            "pass the same parts again, since a saved model holds no code"
        )


def _read_tensors(folder: Path, digest: str) -> dict[str, Tensors]:
    if not _DIGEST.fullmatch(digest):
        raise ValueError(f"{folder} is damaged: its checksum is not a SHA-256")
    path = folder / _tensor_file(digest)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError(f"{path} is truncated or altered: its checksum does not match")
    groups: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in safetensors.torch.load(content).items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    return groups


def _rebuild(manifest: dict[str, Any], groups: dict[str, Tensors], own_parts: OwnParts, device: torch.device) -> Stored:
    settings = _settings(manifest)
    parts = assemble(settings, own_parts)
    snapshot = None if manifest["schema"] is None else _rebuild_snapshot(manifest, groups, parts, device)
    return Stored(settings, Tokenizer(**manifest["tokenizer"]), own_parts, snapshot, _rebuild_inbox(manifest, groups))


def _rebuild_inbox(manifest: dict[str, Any], groups: dict[str, Tensors]) -> Inbox:
    inbox = Inbox(Position(**manifest["stream"]))
    if manifest["pending"] is None:
        return inbox
    arrays = {name: tensor.numpy() for name, tensor in groups["pending"].items()}
    targets = Targets(indices=arrays["indices"], **manifest["pending"])
    return inbox.adding(Observations(Sequences(arrays["values"], arrays["lengths"]), targets, arrays["arrivals"]))


def _rebuild_snapshot(
    manifest: dict[str, Any], groups: dict[str, Tensors], parts: Parts, device: torch.device
) -> Snapshot:
    shared = Shared(parts, Schema(**manifest["schema"]))
    shared.load_state_dict(groups["shared"])
    contexts = {}
    for number, entry in enumerate(manifest["contexts"]):
        tensors = groups[f"context{number}"]
        counts = Counts(tensors.pop("vocabulary").numpy(), tensors.pop("pairs").numpy())
        head = Head(shared.output, entry["labels"]) if "head.bias" in tensors else None
        context = Context(counts, torch.empty_like(tensors["embedding"]), shared.new_processor(), head)
        for key in _CONTEXT_ARRAYS:
            setattr(context, key, tensors.pop(key).numpy())
        context.load_state_dict(tensors)
        for key in _CONTEXT_NUMBERS:
            setattr(context, key, entry[key])
        contexts[entry["name"]] = context
    for module in (shared, *contexts.values()):
        module.requires_grad_(False).eval().to(device)
    return Snapshot(shared, contexts)
