"""A pretend GPU, for a machine that has none.

Tensors that are sent to `cuda` stay in main memory and compute as before, but say that they are on
the GPU, and obey its rules: they do not mix with CPU tensors, NumPy or a CPU's random generator.
So the code takes its GPU branches, and a forgotten `.to(device)` fails. It shows nothing about
CUDA's kernels, memory or speed, nor about several GPUs.
"""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from mlcl_plugins.text.devices import keep_to_cpu

GPU = torch.device("cuda", 0)
_PROPERTIES = {Tensor.device: GPU, Tensor.is_cuda: True, Tensor.is_cpu: False}
# These read no values from their second tensor, or copy between devices.
_ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_gpu(tensor):
    """The mark is on the storage, which views and `.data` share."""
    return hasattr(tensor.untyped_storage(), "pretends")


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _is_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


class PretendGpu(TorchFunctionMode):
    """`calls` counts what ran on it, and `attention` lists the options of each attention call."""

    def __init__(self):
        super().__init__()
        self.calls, self.attention, self._in_backward = 0, [], False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        inputs = _tensors((args, kwargs))
        on_gpu = any(map(is_on_gpu, inputs))
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "__get__" and on_gpu and function.__self__ in _PROPERTIES:
            return _PROPERTIES[function.__self__]
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        if function is Tensor.backward:
            return self._backward(args[0])
        if on_gpu and not self._in_backward:
            self._check(name, args, inputs)
        if kwargs.get("device") is not None:
            on_gpu = _is_gpu(kwargs["device"])
            kwargs["device"] = "cpu" if on_gpu else kwargs["device"]
            if name == "as_tensor" and on_gpu:  # which would share its argument's storage
                args = tree_map(lambda a: a.clone() if isinstance(a, Tensor) else a, args)
        if kwargs.get("generator") is not None and _is_gpu(kwargs["generator"].device) != on_gpu:
            raise RuntimeError(f"{name}: the generator and the tensor are on different devices")
        if on_gpu and name == "scaled_dot_product_attention":
            self.attention.append(kwargs)
        result = function(*args, **kwargs)
        if on_gpu:
            self._mark(result, but=[] if name == "as_tensor" else inputs)
        return result

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become a NumPy array")
        if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):
            # Indices may be on the CPU, and assigning to a plain slice is a copy.
            inputs = _tensors(args[2:]) if _tensors(args[1]) else []
        if name not in _ACROSS_DEVICES and any(t.dim() and not is_on_gpu(t) for t in inputs):
            raise RuntimeError(f"{name}: some tensors are on the GPU, and some on the CPU")

    def _mark(self, result, *, but=()):
        self.calls += 1
        for tensor in _tensors(result):
            if not any(tensor.untyped_storage() is old.untyped_storage() for old in but):
                tensor.untyped_storage().pretends = True

    def _move(self, name, tensor, *args, **kwargs):
        device, dtype = kwargs.get("device"), kwargs.get("dtype")
        for value in [name] if name in ("cuda", "cpu") else args:
            if isinstance(value, Tensor):
                device, dtype = GPU if is_on_gpu(value) else value.device, value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif value is not None and not isinstance(value, bool):
                device = value
        to_gpu = is_on_gpu(tensor) if device is None else _is_gpu(device)
        copy = kwargs.get("copy", False) or to_gpu != is_on_gpu(tensor)
        moved = tensor.to(None if to_gpu else device, dtype, copy=copy)
        if to_gpu:
            self._mark(moved)
        return moved

    def _backward(self, loss):
        """Recomputed layers must see the GPU too. Autograd's own tensors carry no mark."""
        with mock.patch.object(self, "_in_backward", True), self:
            gradient = torch.ones_like(loss)
            engine = torch.autograd.Variable._execution_engine
            engine.run_backward((loss,), (gradient,), False, False, (), True, True)


@contextlib.contextmanager
def pretend_gpu(*, bf16=False):
    """While it lasts, torch reports one GPU."""
    import fairseq_cli.train  # noqa: F401  (these look for a GPU as they are imported)
    import sentence_transformers  # noqa: F401
    import torch._dynamo

    keep_to_cpu(False)  # which an earlier test's --cpu has set in this process
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": bf16,
        "is_current_stream_capturing": False,
        "max_memory_allocated": 0,
        "get_rng_state": torch.zeros(1),
        "get_device_properties": SimpleNamespace(name="pretend", major=8, minor=0, total_memory=1),
        **dict.fromkeys(["set_device", "empty_cache", "reset_peak_memory_stats", "synchronize"]),
        **dict.fromkeys(["manual_seed", "manual_seed_all", "set_rng_state"]),
    }
    autocast, data_loader = torch.autocast.__init__, torch.utils.data.DataLoader.__init__

    def autocast_on_cpu(self, device_type, dtype=None, *args, **kwargs):
        autocast(self, "cpu", dtype or torch.bfloat16, *args, **kwargs)

    def load_unpinned(self, *args, **kwargs):
        data_loader(self, *args, **kwargs | {"pin_memory": False})

    patches = [
        *(mock.patch.object(torch.cuda, name, return_value=a) for name, a in answers.items()),
        mock.patch("torch.Generator", _Generator),
        mock.patch("torch.autocast.__init__", autocast_on_cpu),
        mock.patch("torch.utils.data.DataLoader.__init__", load_unpinned),
        mock.patch("torch.utils.checkpoint._infer_device_type", return_value="cpu"),
        mock.patch.dict(
            "torch.utils.checkpoint._allowed_determinism_checks_to_fns", default=Tensor.size
        ),
        mock.patch("torch.backends.cudnn.is_acceptable", return_value=False),
        mock.patch("torch.nn.RNNBase.flatten_parameters"),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield stack.enter_context(PretendGpu())
