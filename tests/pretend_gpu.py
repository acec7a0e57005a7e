"""A pytest plugin that makes `device="auto"` a device as strict as a GPU about where tensors are.

It computes on the CPU, so it says nothing of CUDA's kernels or speed. Use it as `pytest -p tests.pretend_gpu`.
"""

from functools import partial
from operator import attrgetter

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils import backend_registration

from tddi import devices

aten = torch.ops.aten
_COPIES = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
_FACTORIES = "empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "linspace"


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
CPU, DEVICE = torch.device("cpu"), torch.device("pretend", 0)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        assert device == DEVICE

    @staticmethod
    def parse_devices(devices):
        return len(devices)


AcceleratorRegistry.register("pretend", Accelerator)


class Elsewhere(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, *args, **kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, value):
        self.held = value.held

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        return (self.cpu() if force else super()).numpy(force=force)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy


def run(operation, *args, **kwargs):
    """As on a GPU, only copies, indices and scalars may come from the CPU."""
    given = {}

    def unwrapped(value, may_be_here=operation in _COPIES):
        if isinstance(value, list | tuple):
            return [unwrapped(item, may_be_here or operation in _INDEXING) for item in value]
        if not isinstance(value, torch.Tensor):
            return CPU if isinstance(value, torch.device) else value
        if not (isinstance(value, Elsewhere) or may_be_here or value.ndim == 0):
            raise RuntimeError(f"{operation} got tensors on two devices")
        given[id(held := getattr(value, "held", value))] = value
        return held

    def wrapped(value):
        if isinstance(value, list | tuple):
            return type(value)(map(wrapped, value))
        if kwargs.get("device") == CPU or not isinstance(value, torch.Tensor):
            return value
        return given[id(value)] if id(value) in given else Elsewhere(value)

    return wrapped(operation(*map(unwrapped, args), **{name: unwrapped(value) for name, value in kwargs.items()}))


def swap(old, new):
    """Without torch's checks, which a move to a GPU does not make."""
    if old.device != new.device or old.dtype != new.dtype:
        old.__class__, new.__class__, old.__dict__, new.__dict__ = type(new), type(old), vars(new), vars(old)
        torch._C._swap_tensor_impl(old, new)


library = torch.library.Library("aten", "IMPL")
for factory in _FACTORIES:
    library.impl(factory, partial(run, attrgetter(factory)(aten)), "PrivateUse1")
library.impl("_copy_from", lambda source, target, *_: run(aten.copy_.default, target, source), "PrivateUse1")
# Moving a module to a GPU keeps its parameters' identity.
torch.__future__.set_swap_module_params_on_conversion(True)
torch.utils.swap_tensors = swap
choose_device = devices.choose_device
devices.choose_device = lambda name: DEVICE if str(name) in ("auto", str(DEVICE)) else choose_device(name)
