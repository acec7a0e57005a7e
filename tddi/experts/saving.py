"""A router and its adapters as one folder: a JSON manifest that names one version of all the files."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import safetensors.torch
from filelock import FileLock

from tddi.files import write_atomically
from tddi.persistence.folder import LOCK
from tddi.router import load as load_router

FORMAT = 1
MANIFEST = "routed_adapters.json"
_SETTINGS = "settings.json"
_WEIGHTS = "adapter_model.safetensors"
_VERSION = re.compile(r"routed-[0-9a-f]{16}")
_FILE = re.compile(r"(?:(?:router|tokenizer|adapter-\d+)/)?\w[\w.-]*")


def save(routed: Any, folder: Path, expected: str | None, overwrite: bool) -> str:
    """Write a `RoutedAdapters`, and return its revision. Without `overwrite`, it replaces only the `expected` one.

    The files go to a new subfolder, and replacing the manifest is the one step that switches to it.
    """
    with TemporaryDirectory() as scratch:
        _write_parts(routed, Path(scratch))
        parts = sorted(path for path in Path(scratch).glob("*/*") if path.name != LOCK)
        # The settings come last, since writing them syncs the folder that holds the other folders.
        paths = {path.relative_to(scratch).as_posix(): path for path in (*parts, Path(scratch, _SETTINGS))}
        files = {name: _digest(path.read_bytes()) for name, path in paths.items()}
        text = json.dumps({"format": FORMAT, "files": files}, indent=1).encode()
        version = _version(folder, files)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            held = _digest((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).exists() else None
            if not overwrite and held not in (None, expected, _digest(text)):
                raise FileExistsError(
                    f"{folder} holds adapters that this object did not save or load; "
                    "save to a new folder, or pass overwrite=True"
                )
            for name, path in paths.items():
                (version / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(version / name, path.read_bytes())
            write_atomically(folder / MANIFEST, text)
            for path in folder.iterdir():
                if _VERSION.fullmatch(path.name) and path != version:
                    shutil.rmtree(path)
    return _digest(text)


def load(folder: Path, base_model: Any, trainable: bool, router_options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The arguments of a `RoutedAdapters`, and its revision."""
    from transformers import AutoTokenizer

    with _checked_copy(folder) as (copy, revision):
        settings = json.loads((copy / _SETTINGS).read_bytes())
        router, tokenizer = load_router(copy / "router", **router_options), None
        if settings["tokenizer"] is not None:
            tokenizer = AutoTokenizer.from_pretrained(copy / "tokenizer", trust_remote_code=False)
            tokenizer.padding_side = settings["tokenizer"]["padding_side"]
            tokenizer.truncation_side = settings["tokenizer"]["truncation_side"]
        model = _with_adapters(base_model, copy, settings["names"], trainable)
    mapping = {"adapters": settings["adapters"], "fallback": settings["fallback"]}
    return {"router": router, "peft_model": model, "tokenizer": tokenizer, **mapping}, revision


def _write_parts(routed: Any, folder: Path) -> None:
    from peft import get_peft_model_state_dict

    _check_apart(routed.model)
    routed.router.save(folder / "router")
    # An adapter's name need not be fit for a folder's.
    for number, (name, config) in enumerate(routed.model.peft_config.items()):
        replace(config, inference_mode=True).save_pretrained(folder / f"adapter-{number}")
        weights = get_peft_model_state_dict(routed.model, adapter_name=name)
        tensors = {key: tensor.to("cpu", copy=True).contiguous() for key, tensor in weights.items()}
        safetensors.torch.save_file(tensors, folder / f"adapter-{number}" / _WEIGHTS, {"format": "pt"})
    sides = None
    if (tokenizer := routed.tokenizer) is not None:
        tokenizer.save_pretrained(folder / "tokenizer", save_jinja_files=False)
        sides = {"padding_side": tokenizer.padding_side, "truncation_side": tokenizer.truncation_side}
    settings = {"names": list(routed.model.peft_config), "adapters": routed.adapters, "fallback": routed.fallback}
    (folder / _SETTINGS).write_text(json.dumps(settings | {"tokenizer": sides}, indent=1))


def _check_apart(model: Any) -> None:
    from peft.tuners.lora import LoraLayer
    from peft.utils.other import ModulesToSaveWrapper

    for name, module in model.named_modules():
        if isinstance(module, ModulesToSaveWrapper) and any(isinstance(inner, LoraLayer) for inner in module.modules()):
            raise ValueError(
                f"{name} is in one adapter's modules_to_save and in another's target_modules, and PEFT cannot save "
                "that so that it loads again; list target_modules that leave it out"
            )


def _with_adapters(base_model: Any, folder: Path, names: list[str], trainable: bool) -> Any:
    from peft import PeftConfig, PeftModel, get_peft_model_state_dict

    places = {name: folder / f"adapter-{number}" for number, name in enumerate(names)}
    saved = {name: _lora_shapes(safetensors.torch.load_file(place / _WEIGHTS)) for name, place in places.items()}
    for name, place in places.items():
        if getattr(PeftConfig.from_pretrained(str(place)), "megatron_config", None):
            raise ValueError(f"the adapter {name!r} has a megatron_config, which would import a module that it names")
    model: Any = None
    for name, place in places.items():
        misfit = f"the adapter {name!r} does not fit base_model; pass the model that it was trained on"
        try:
            if model is None:
                model = PeftModel.from_pretrained(base_model, str(place), name, is_trainable=trainable)
            else:
                model.load_adapter(str(place), name, is_trainable=trainable)
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{misfit} ({str(error).splitlines()[0]})") from error
        # PEFT only warns of layers that one side lacks.
        if saved[name] != _lora_shapes(
            get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False)
        ):
            raise ValueError(misfit)
    if trainable:
        model.set_requires_grad(names)
    return model.train(trainable)


def _lora_shapes(weights: dict[str, Any]) -> dict[str, Any]:
    return {key: tensor.shape for key, tensor in weights.items() if "lora_" in key}


@contextmanager
def _checked_copy(folder: Path) -> Iterator[tuple[Path, str]]:
    """A copy of just the files that the manifest lists, which no save can change meanwhile, and their revision."""
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} is not a saved RoutedAdapters: it has no {MANIFEST}")
    while True:
        text = (folder / MANIFEST).read_bytes()
        files = _listed(folder, text)
        with TemporaryDirectory() as copy:
            damaged = [name for name in files if not _copied(_version(folder, files), Path(copy), name, files[name])]
            if not damaged:
                yield Path(copy), _digest(text)
                return
        if (folder / MANIFEST).read_bytes() == text:  # otherwise a save came in between
            raise ValueError(f"{folder} is damaged: {damaged[0]} is missing, or does not match {MANIFEST}")


def _listed(folder: Path, text: bytes) -> dict[str, str]:
    try:
        manifest = json.loads(text)
        found, files = manifest["format"], dict(manifest["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder} is damaged: {MANIFEST} cannot be read") from error
    if found != FORMAT:
        raise ValueError(f"{folder} has format {found!r}, not {FORMAT}; upgrade tddi to open it")
    if _SETTINGS not in files or not all(map(_FILE.fullmatch, files)):
        raise ValueError(f"{folder} is damaged: {MANIFEST} lists other files than those of a RoutedAdapters")
    return files


def _copied(source: Path, target: Path, name: str, digest: str) -> bool:
    # A link could lead to a device that never ends.
    if not (source / name).is_file():
        return False
    try:
        content = (source / name).read_bytes()
    except FileNotFoundError:
        return False
    (target / name).parent.mkdir(exist_ok=True)
    (target / name).write_bytes(content)
    return _digest(content) == digest


def _version(folder: Path, files: dict[str, str]) -> Path:
    return folder / f"routed-{_digest(json.dumps(files).encode())[:16]}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
