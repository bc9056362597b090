"""The few calls of TensorFlow's API that minitf offers, on matrices of 32-bit floats."""

import array
import contextlib
import types

from . import _pywrap_tensorflow_internal as native
from .build_info import build_info

float32 = "float32"
_devices = ["/CPU:0"]


class Tensor:
    def __init__(self, data, shape):
        self.data = data
        self.shape = shape

    def numpy(self):
        """Returns something with NumPy's `tolist`, so that the sample needs no NumPy."""
        return memoryview(self.data).cast("f", self.shape)

    def __repr__(self):
        return f"minitf.Tensor({self.numpy().tolist()}, shape={self.shape})"


def constant(value, dtype=float32):
    if isinstance(value, Tensor):
        return value
    if dtype != float32 or len({len(row) for row in value}) != 1:
        raise ValueError("minitf takes rectangular float32 matrices only")
    return Tensor(array.array("f", [cell for row in value for cell in row]).tobytes(), (len(value), len(value[0])))


def matmul(left, right):
    left, right = constant(left), constant(right)
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply {left.shape} by {right.shape}")
    product = native.matmul(left.data, right.data, left.shape[1], "GPU" in _devices[-1].upper())
    return Tensor(product, (left.shape[0], right.shape[1]))


def unary_op(name):
    def run(value):
        value = constant(value)
        return Tensor(native.unary(name, value.data), value.shape)
    return run


@contextlib.contextmanager
def device(name):
    _devices.append(name)
    try:
        yield
    finally:
        _devices.pop()


def executing_eagerly():
    return True


def _list_physical_devices(kind):
    return [f"/physical_device:{kind}:{index}" for index in range(native.gpu_count() if kind == "GPU" else 1)]


config = types.SimpleNamespace(list_physical_devices=_list_physical_devices)
test = types.SimpleNamespace(is_built_with_cuda=lambda: bool(native.describe()["cuda"]))
sysconfig = types.SimpleNamespace(
    get_build_info=lambda: dict(build_info, cpu_features=native.describe()["cpu_features"].split()))
