"""A second device that computes on the CPU, and refuses what CUDA refuses.

Importing this registers the device with torch for good, so only a process of its own may do it.
"""

from functools import cache, partial

import torch
from torch.utils import backend_registration

aten = torch.ops.aten
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TAKING_SCALARS = _INDEXING | {aten.fill_, aten.masked_fill, aten.masked_fill_, aten.index_fill_, aten.floor_divide}
_FACTORIES = (
    *("empty.memory_format", "empty_strided", "zeros", "ones", "full", "scalar_tensor", "eye", "_to_copy"),
    *("arange", "arange.start", "arange.start_step", "linspace", "rand", "randn"),
)


class Emulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.on_host = values
        return tensor

    def __repr__(self):
        return f"Emulated({self.on_host})"

    def tolist(self):
        return self.on_host.tolist()

    def untyped_storage(self):
        """transformers finds tied weights by their storage."""
        return self.on_host.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # Under inference mode, operations such as `to` and `type_as` arrive whole.
        if _is_composite(operation):
            return operation._op_dk(_COMPOSITE, *args, **kwargs)
        _require_one_device(operation, args, kwargs)
        return _computed(operation, *args, **kwargs)


@cache
def _is_composite(operation):
    return torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE)


def _require_one_device(operation, args, kwargs):
    """CUDA takes from the CPU only copies, the indices of its own tensors, and scalars in elementwise operations."""
    kind = operation.overloadpacket

    def check(each):
        if isinstance(each, torch.Generator):
            raise RuntimeError(f"{operation}: a generator of the CPU cannot draw on {DEVICE}")
        if isinstance(each, torch.Tensor) and not isinstance(each, Emulated):
            is_target = (operation._schema.is_mutable or kind in _INDEXING) and each is kwargs.get("out", args[0])
            if each.ndim or is_target or not _takes_scalars(kind):
                raise RuntimeError(f"{operation}: expected all tensors on {DEVICE}, but a {each.shape} is on cpu")

    if kind is not aten.copy_:
        _mapped(check, [args[0], args[2:], kwargs] if kind in _INDEXING else [args, kwargs])


@cache
def _takes_scalars(kind):
    plain = getattr(aten, kind.__name__.removesuffix("_"), kind)
    return kind in _TAKING_SCALARS or any(
        torch.Tag.pointwise in getattr(plain, each).tags for each in plain.overloads()
    )


def _computed(operation, *args, **kwargs):
    given = {}

    def on_host(each):
        if isinstance(each, torch.Tensor):
            values = each.on_host if isinstance(each, Emulated) else each
            given[id(values)] = each
            return values
        return CPU if isinstance(each, torch.device) else each

    def placed(each):
        if not isinstance(each, torch.Tensor) or kwargs.get("device") == CPU:
            return each
        if id(each) in given and operation._schema.is_mutable:
            assert given[id(each)].shape == each.shape, f"{operation} changes a shape in place, which is not emulated"
            return given[id(each)]
        return Emulated(each)

    return _mapped(placed, operation(*_mapped(on_host, args), **_mapped(on_host, kwargs)))


def _mapped(function, value):
    """torch's `tree_map` would take most of the tests' time."""
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    return {key: _mapped(function, each) for key, each in value.items()} if isinstance(value, dict) else function(value)


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16]


backend_registration._setup_privateuseone_for_python_backend("emulated", _Backend())
CPU, DEVICE = torch.device("cpu"), torch.device("emulated", 0)
torch.autograd.set_multithreading_enabled(False)
_KERNELS = torch.library.Library("aten", "IMPL")
for name in _FACTORIES:
    kind, _, overload = name.partition(".")
    _KERNELS.impl(name, partial(_computed, getattr(getattr(aten, kind), overload or "default")), "PrivateUse1")
