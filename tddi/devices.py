"""Where the networks run, and in which mode."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

# torch's generator is the whole process's, so threads train in turn.
_SEEDING = threading.RLock()


def choose_device(name: str | torch.device) -> torch.device:
    """The device called `name`; `auto` is CUDA where there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdigit():
        raise ValueError(f"device must be auto, cpu, cuda or cuda:N, but got {name!r}")
    if int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device {name!r} is not available: torch sees {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """No gradients, and full precision even inside a caller's autocast."""
    precision = torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()
    with torch.inference_mode(), precision:
        yield


@contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[np.random.Generator]:
    """A NumPy generator, with torch's seeded too; the caller's random state and modes come back after."""
    rng = np.random.default_rng(seed)
    gpus = [device] if device.type == "cuda" else []
    with _SEEDING, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        torch_seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(torch_seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(torch_seed)
        yield rng


def gains_from_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return False  # networks this small are bound by kernel launches
    return torch.cpu._is_avx512_bf16_supported()
