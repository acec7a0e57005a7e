"""A model as a folder: a JSON manifest that names one safetensors file."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock

from tddi.files import write_atomically
from tddi.nets.parts import OwnParts
from tddi.settings import Settings
from tddi.stored import Manifest, Stored, Tensors, describe, rebuild, settings_in

FORMAT = 2
MANIFEST = "tddi.json"
_DIGEST = re.compile(r"[0-9a-f]{64}")
_LEFT_OVER = re.compile(r"tensors-[0-9a-f]{16}\.safetensors|\.(tensors-.*|tddi\.json)\.\d+\.partial")


def save(stored: Stored, folder: Path) -> None:
    """The tensors go to a new file, and replacing the manifest is the one step that switches to it."""
    described, groups = describe(stored)
    content = safetensors.torch.save(
        {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
    )
    digest = hashlib.sha256(content).hexdigest()
    manifest = {"format": FORMAT, "tensors_sha256": digest, **described}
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
            return rebuild(manifest, _read_tensors(folder, manifest["tensors_sha256"]), own_parts, device)


def read_settings(folder: Path) -> Settings:
    with _reading(folder) as manifest:
        return settings_in(manifest)


@contextmanager
def _reading(folder: Path) -> Iterator[Manifest]:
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


def _tensor_file(digest: str) -> str:
    return f"tensors-{digest[:16]}.safetensors"


def _check_parts(manifest: Manifest, own_parts: OwnParts, folder: Path) -> None:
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
