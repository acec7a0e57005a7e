"""PyTorch's data sets and loaders, generators and other iterables, as lists of inputs and of targets."""

from collections.abc import Mapping, Sized
from itertools import chain
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

_INPUT_KEYS = ("text", "tokens", "features", "input_ids")
_TARGET_KEYS = ("target", "label", "labels")


def opened(inputs: Any) -> tuple[Any, list[Any] | None]:
    """The inputs, and the targets if the samples are pairs or dicts that hold them. A collection stays as it is."""
    if isinstance(inputs, DataLoader):
        samples = _loaded(inputs)
    elif isinstance(inputs, Dataset):
        samples = list(inputs) if isinstance(inputs, IterableDataset) else [inputs[row] for row in range(len(inputs))]  # type: ignore[arg-type]
    elif hasattr(inputs, "__iter__") and not isinstance(inputs, Sized):
        samples = list(inputs)
    else:
        return inputs, None
    if samples and all(isinstance(own, Mapping) for own in samples):
        return _of_dicts(samples)
    if {len(own) if isinstance(own, tuple) else 0 for own in samples} not in ({1}, {2}, {3}):
        return samples, None
    return [own[0] for own in samples], [own[1] for own in samples] if len(samples[0]) > 1 else None


def _loaded(loader: DataLoader) -> list[Any]:
    """In the data set's order, even if the loader shuffles. Each is collated alone, so that nothing is padded."""
    data = loader.dataset
    if isinstance(data, IterableDataset):
        samples = list(data)
    else:
        is_custom = loader.batch_size is None and loader.batch_sampler is not None
        samples = [data[row] for row in sorted(chain(*loader.batch_sampler) if is_custom else loader.sampler)]  # type: ignore[misc]
    if loader.batch_sampler is None or loader.collate_fn is default_collate:
        return samples
    return [_only(loader.collate_fn([sample])) for sample in samples]


def _only(batch: Any) -> Any:
    """The sample in a batch of one."""
    if isinstance(batch, Mapping):
        return {key: part[0] for key, part in batch.items()}
    has_parts = isinstance(batch, tuple) or (isinstance(batch, list) and len(batch) > 1)
    return tuple(part[0] for part in batch) if has_parts else batch[0]


def _of_dicts(samples: list[Any]) -> tuple[list[Any], list[Any] | None]:
    key, target = (next((key for key in keys if key in samples[0]), None) for keys in (_INPUT_KEYS, _TARGET_KEYS))
    if key is None:
        raise TypeError(
            f"the samples have the keys {list(samples[0])}, but an input is named one of {list(_INPUT_KEYS)}"
        )
    inputs = [own.get(key) for own in samples]
    if key == "input_ids" and "attention_mask" in samples[0]:
        masked = (zip(own[key], own["attention_mask"], strict=True) for own in samples)
        inputs = [[int(token) for token, shown in steps if shown] for steps in masked]
    return inputs, [own.get(target) for own in samples] if target else None
