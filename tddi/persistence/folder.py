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

from tddi.data.inputs import Form
from tddi.encoders import check_identity
from tddi.files import write_atomically
from tddi.method.variant import OwnParts
from tddi.persistence.contents import Contents, Manifest, Tensors, rebuild, settings_in, take_apart
from tddi.persistence.lock import locked
from tddi.persistence.migrations import migrate
from tddi.settings import Settings

FORMAT = 4
MANIFEST = "tddi.json"
LOCK = ".tddi.lock"
_DIGEST = re.compile(r"[0-9a-f]{64}")
_LEFT_OVER = re.compile(r"tensors-[0-9a-f]{16}\.safetensors|\.(tensors-.*|tddi\.json)\.\d+\.partial")


def save(contents: Contents, folder: Path, expected: str | None, overwrite: bool) -> str:
    """Write a model, and return its revision. Without `overwrite`, it replaces only the `expected` revision.

    The tensors go to a new file, and replacing the manifest is the one step that switches to it.
    """
    described, groups = take_apart(contents)
    content = safetensors.torch.save(
        {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
    )
    digest = _digest(content)
    manifest = {"format": FORMAT, "tensors_sha256": digest, **described}
    text = _text(manifest | {"manifest_sha256": _digest(_text(manifest))})
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / LOCK):
        if not overwrite and revision(folder) not in (None, expected, _digest(text)):
            if expected is None:
                raise FileExistsError(f"{folder} holds another model; save to a new folder, or pass overwrite=True")
            raise RuntimeError(
                f"{folder} was saved by someone else since this model read it, and saving would lose their work; "
                "load it and learn again, save to another folder, or pass overwrite=True"
            )
        write_atomically(folder / _tensor_file(digest), content)
        write_atomically(folder / MANIFEST, text)
        for path in folder.iterdir():
            if _LEFT_OVER.fullmatch(path.name) and path.name != _tensor_file(digest):
                path.unlink()
    return _digest(text)


def load(folder: Path, own_parts: OwnParts, device: torch.device) -> tuple[Contents, str]:
    """A model and its revision."""
    while True:
        with _reading(folder) as (manifest, text):
            _check_parts(manifest, own_parts, folder)
            try:
                tensors = _read_tensors(folder, manifest["tensors_sha256"])
            except FileNotFoundError as error:
                if (folder / MANIFEST).read_bytes() != text:
                    continue  # a save came between the two files
                raise ValueError(f"{folder} is damaged: {Path(error.filename).name} is missing") from None
            # Building networks draws starting weights.
            with torch.random.fork_rng([]), torch.inference_mode(False):
                return rebuild(*migrate(manifest, tensors), own_parts, device), _digest(text)


def revision(folder: Path) -> str | None:
    """What tells the model that a folder holds now from any other; None if it holds none."""
    return _digest((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).exists() else None


def read_summary(folder: Path) -> tuple[Settings, Form | None]:
    """A model's settings, and the form of its inputs."""
    with _reading(folder) as (manifest, _):
        return settings_in(manifest), (manifest["schema"] or manifest["stream"])["form"]


@contextmanager
def _reading(folder: Path) -> Iterator[tuple[Manifest, bytes]]:
    """The manifest and its text; what does not fit it is reported as damage."""
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no {MANIFEST}")
    try:
        manifest = json.loads(text := (folder / MANIFEST).read_bytes())
        if manifest["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"{folder} has format {manifest['format']!r}, not {FORMAT}; upgrade tddi to open it")
        recorded = manifest.pop("manifest_sha256", None)
        if (recorded or manifest["format"] > 1) and recorded != _digest(_text(manifest)):
            raise ValueError(f"{folder} is damaged: {MANIFEST} was altered, and its checksum does not match")
        yield manifest, text
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ValueError(f"{folder} is damaged, or does not fit the parts given ({cause})") from error


def _text(manifest: Manifest) -> bytes:
    # NumPy scalars can stand among the settings.
    return json.dumps(manifest, indent=1, default=lambda number: number.item()).encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _tensor_file(digest: str) -> str:
    return f"tensors-{digest[:16]}.safetensors"


def _check_parts(manifest: Manifest, own_parts: OwnParts, folder: Path) -> None:
    saved, given = manifest["own_parts"], own_parts.names
    if missing := " and ".join(name for name in saved if name not in given):
        raise ValueError(f"{folder} was saved with its own {missing}; it holds no code, so pass the same parts again")
    if extra := " or ".join(name for name in given if name not in saved):
        raise ValueError(f"{folder} was saved with no {extra} of its own, so it takes none")
    if manifest.get("encoder"):
        check_identity(manifest["encoder"], own_parts.encoder)
    terms = sorted(term.name for term in own_parts.terms)
    if terms != sorted(manifest.get("own_terms", [])):
        raise ValueError(f"{folder} was saved with its own terms {manifest['own_terms']}, but got {terms}")


def _read_tensors(folder: Path, digest: str) -> dict[str, Tensors]:
    if not _DIGEST.fullmatch(digest):
        raise ValueError(f"{folder} is damaged: its checksum is not a SHA-256")
    path = folder / _tensor_file(digest)
    # A link could lead to a device that never ends.
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a plain file")
    content = path.read_bytes()
    if _digest(content) != digest:
        raise ValueError(f"{path} is truncated or altered: its checksum does not match")
    groups: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in safetensors.torch.load(content).items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    return groups
