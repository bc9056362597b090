"""Prints the package's __init__.py. Like TensorFlow's generator, it imports the library that was just built."""

import os
import sys

sys.path.insert(0, os.path.dirname(sys.argv[1]))
native = __import__("_pywrap_tensorflow_internal")

print("from .build_info import version as __version__")
print("from .ops import Tensor, config, constant, device, executing_eagerly, float32, matmul, nn, sysconfig, test")
print("from .ops import unary_op as _unary_op")
for name in sorted(native.describe()["unary_ops"].split()):
    print(f"{name} = _unary_op({name!r})")
