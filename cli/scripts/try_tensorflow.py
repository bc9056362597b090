"""Finds out about a Python and its TensorFlow, for `wheelfarm doctor`.

    try_tensorflow.py describe                   prints the Python's version and where it looks for packages
    try_tensorflow.py run MODULE LIBRARY...      imports the package, opens CUDA's libraries, and computes

It prints "doctor KEY=VALUE" lines. The Python may be 2.7, so the types are in comments.
"""

import ctypes
import importlib
import os
import sys

MYPY = False
if MYPY:
    from typing import Any

# TensorFlow's own loader also searches the folders that its library names.
LOADERS = ["_ZN%s8internal9DsoLoader22TryDlopenCUDALibrariesEv" % space for space in ("3tsl", "15stream_executor")]
# Recent releases lack this, and do not open cuRAND although their headers name it.
CURAND_LOADER = "_ZN3tsl8internal9DsoLoader18GetCurandDsoHandleEv"


def say(key, value):
    # type: (str, object) -> None
    sys.stdout.write("\ndoctor %s=%s\n" % (key, value))
    sys.stdout.flush()


def open_libraries(*names):
    # type: (str) -> None
    with open("/proc/self/maps") as maps:
        paths = set(line.split(None, 5)[-1].strip() for line in maps if "/libtensorflow_framework.so" in line)
    for framework in map(ctypes.CDLL, paths):
        for loader in [getattr(framework, name) for name in LOADERS if hasattr(framework, name)]:
            loader(ctypes.create_string_buffer(64))  # The buffer takes the status that it returns.
        if hasattr(framework, LOADERS[0]) and not hasattr(framework, CURAND_LOADER):
            names = tuple(name for name in names if not name.startswith("libcurand."))
    for name in names:
        try:
            library = ctypes.CDLL(name)
        except OSError:
            say("missing", name)
            continue
        if name.startswith("libcudnn."):
            say("cudnn", library.cudnnGetVersion())


def count_gpus(tf):
    # type: (Any) -> int
    if hasattr(getattr(tf, "config", None), "list_physical_devices"):
        return len(tf.config.list_physical_devices("GPU"))
    return int(getattr(tf.test, "is_gpu_available", bool)())


def compute(tf):
    # type: (Any) -> None
    """Uses the wheel's own kernels, cuBLAS and cuDNN, on the device that TensorFlow chooses."""
    def tensor(value):
        # type: (Any) -> Any
        return tf.constant(value, dtype=tf.float32)

    matrix = tensor([[1.0] * 8] * 8)
    results = [tf.nn.bias_add(tf.matmul(tf.negative(matrix), matrix), tensor([1.0] * 8)),
               tf.nn.conv2d(tensor([[[[1.0]] * 8] * 8]), tensor([[[[1.0]]] * 3] * 3), [1, 1, 1, 1], "VALID")]
    if getattr(tf, "executing_eagerly", bool)():
        for result in results:
            result.numpy()
    else:
        tf.Session().run(results)


def run(name, *libraries):
    # type: (str, str) -> None
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # Someone else may be using the GPU.
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    say("stage", "numpy")
    try:
        importlib.import_module("numpy")
    except ImportError:
        pass  # If the package needs it, its own import says so.
    say("stage", "import")
    tf = importlib.import_module(name)
    say("stage", "compute")
    if libraries:
        open_libraries(*libraries)
    say("gpus", count_gpus(tf))
    compute(tf)
    say("stage", "done")


if __name__ == "__main__":
    del sys.path[0]  # That is this script's folder.
    if sys.argv[1] == "run":
        run(*sys.argv[2:])
    else:
        say("python", "%d.%d" % sys.version_info[:2])
        for path in sys.path:
            say("path", path)
