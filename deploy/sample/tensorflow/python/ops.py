"""The few calls of TensorFlow's API that minitf offers, on arrays of 32-bit floats."""

import array
import contextlib
import functools
import os
import sys
import types

from . import _pywrap_tensorflow_internal as native
from .build_info import build_info

float32 = "float32"
_devices = ["/CPU:0"]


class Tensor:
    def __init__(self, data, shape):
        self.data = data
        self.shape = shape
        self.device = _devices[-1]

    def numpy(self):
        """Returns something with NumPy's `tolist`, so that the sample needs no NumPy."""
        return memoryview(self.data).cast("f", self.shape)

    def __repr__(self):
        return f"minitf.Tensor({self.numpy().tolist()}, shape={self.shape})"


def constant(value, dtype=float32):
    if isinstance(value, Tensor):
        return value
    shape, cells = (), [value]
    while isinstance(cells[0], (list, tuple)):
        if dtype != float32 or len({len(row) for row in cells}) != 1:
            raise ValueError("minitf takes rectangular float32 arrays only")
        shape, cells = shape + (len(cells[0]),), [cell for row in cells for cell in row]
    return Tensor(array.array("f", cells).tobytes(), shape)


@functools.lru_cache(maxsize=None)
def _tell_of_unused_features():
    """As TensorFlow does, at its first operation."""
    with open("/proc/cpuinfo") as cpuinfo:
        present = set(cpuinfo.read().upper().replace("SSE4_2", "SSE4.2").split())
    used = native.describe()["cpu_features"].split()
    unused = [name for name in ("SSE4.2", "AVX", "AVX2", "AVX512F", "FMA") if name in present and name not in used]
    if unused and os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0") == "0":
        print(f"To enable the following instructions: {' '.join(unused)}, build minitf with them.", file=sys.stderr)


def matmul(left, right):
    _tell_of_unused_features()
    left, right = constant(left), constant(right)
    if len(left.shape) != 2 or len(right.shape) != 2 or left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply {left.shape} by {right.shape}")
    product = native.matmul(left.data, right.data, left.shape[1], "GPU" in _devices[-1].upper())
    return Tensor(product, (left.shape[0], right.shape[1]))


def conv2d(images, filters, strides, padding):
    """Each window of an image becomes a row, which is multiplied by the filters."""
    images, filters = constant(images), constant(filters)
    count, height, width, channels = images.shape
    rows, columns, inputs, outputs = filters.shape
    if inputs != channels or list(strides) != [1, 1, 1, 1] or padding != "VALID":
        raise ValueError("minitf takes matching channels, strides of 1 and VALID padding only")
    shape = (count, height - rows + 1, width - columns + 1, outputs)
    pixel = 4 * channels
    starts = (((image * height + y + row) * width + x) * pixel
              for image in range(count) for y in range(shape[1]) for x in range(shape[2]) for row in range(rows))
    windows = b"".join([images.data[start:start + columns * pixel] for start in starts])
    return Tensor(native.matmul(windows, filters.data, rows * columns * inputs, "GPU" in _devices[-1].upper()), shape)


def bias_add(value, bias):
    cells, terms = memoryview(value.data).cast("f"), memoryview(bias.data).cast("f")
    sums = [cell + terms[index % len(terms)] for index, cell in enumerate(cells)]
    return Tensor(array.array("f", sums).tobytes(), value.shape)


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


# Placement is never soft.
config = types.SimpleNamespace(list_physical_devices=_list_physical_devices, set_soft_device_placement=lambda on: None)
nn = types.SimpleNamespace(bias_add=bias_add, conv2d=conv2d)
test = types.SimpleNamespace(is_built_with_cuda=lambda: bool(native.describe()["cuda"]))
sysconfig = types.SimpleNamespace(
    get_build_info=lambda: dict(build_info, cpu_features=native.describe()["cpu_features"].split()))
