"""Where the networks run, and in which mode."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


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
