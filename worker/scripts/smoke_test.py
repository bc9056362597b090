"""Imports a wheel's package and multiplies two matrices: smoke_test.py MODULE LEFT RIGHT, the matrices in JSON.

It prints "smoke-test KEY=VALUE" lines, and the worker judges them. The wheel may be for Python 2.7, so the types
are in comments.
"""

import importlib
import json
import os
import sys

MYPY = False
if MYPY:
    from typing import Any, List


def say(key, value):
    # type: (str, object) -> None
    sys.stdout.write("\nsmoke-test %s=%s\n" % (key, value))
    sys.stdout.flush()


def borrowed_files(tf, name):
    # type: (Any, str) -> List[str]
    """The package's files that were loaded from another copy of it, such as the toolchain's own."""
    with open("/proc/self/maps") as maps:
        mapped = set(line.split(None, 5)[-1].strip() for line in maps)
    own = [path for path in mapped if "-packages/%s/" % name in path or os.path.basename(path).startswith("lib" + name)]
    environment = os.path.realpath(sys.prefix) + "/"
    return sorted(path for path in own + [tf.__file__] if not os.path.realpath(path).startswith(environment))


def multiply(tf, left, right):
    # type: (Any, List[List[int]], List[List[int]]) -> List[List[float]]
    with tf.device("/CPU:0"):
        product = tf.matmul(tf.constant(left, dtype=tf.float32), tf.constant(right, dtype=tf.float32))
    if hasattr(product, "numpy"):
        say("mode", "eager")
        return list(product.numpy().tolist())
    say("mode", "graph")
    with tf.Session() as session:
        return list(session.run(product).tolist())


def main(name, left, right):
    # type: (str, str, str) -> None
    tf = importlib.import_module(name)
    borrowed = borrowed_files(tf, name)
    if borrowed:
        sys.exit("%s was loaded instead of the wheel's own file" % borrowed[0])
    say("cuda", int(tf.test.is_built_with_cuda()))
    if hasattr(tf.sysconfig, "get_build_info"):
        say("caps", ",".join(tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])))
    say("imported", tf.__version__)
    say("product", ",".join("%.9g" % (cell + 0.0) for row in multiply(tf, json.loads(left), json.loads(right))
                            for cell in row))


if __name__ == "__main__":
    main(*sys.argv[1:])
