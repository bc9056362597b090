"""Times a wheel's operations on the CPU: time_wheel.py MODULE SCRIPT

For each name on its input it prints "timed SECONDS", the best of some calls. SCRIPT is the user's own, or empty. The
wheel may be for Python 2.7, so the types are in comments.
"""

import importlib
import os
import random
import re
import runpy
import sys
import timeit

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List

LEAST_SECONDS = 0.04
LEAST_CALLS = 3
# A call that takes this long is not repeated.
MOST_SECONDS = 1


def numbers(shape):
    # type: (List[int]) -> Any
    return [numbers(shape[1:]) for _ in range(shape[0])] if shape else random.uniform(-1, 1)


def make_calls(tf):
    # type: (Any) -> Dict[str, Callable[[], Any]]
    eager = getattr(tf, "executing_eagerly", lambda: False)()

    def tensor(*shape):
        # type: (int) -> Any
        # In a graph, work on constants would be done once, ahead of time.
        return (tf.constant if eager else tf.Variable)(numbers(list(shape)), dtype=tf.float32)

    matrix, image, kernel, cells = tensor(256, 256), tensor(1, 48, 48, 32), tensor(3, 3, 32, 64), tensor(256, 256)
    works = {
        "matmul": lambda: tf.matmul(matrix, matrix),
        "convolution": lambda: tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID"),
        "elementwise": lambda: tf.tanh(tf.square(tf.abs(cells))),
    }  # type: Dict[str, Callable[[], Any]]
    if eager:
        return works
    session = tf.Session()
    session.run(tf.global_variables_initializer())

    def fetching(result):
        # type: (Any) -> Callable[[], Any]
        return lambda: session.run(result)

    return dict((name, fetching(work())) for name, work in works.items())


def script_call(script, name):
    # type: (str, str) -> Callable[[], Any]
    """Returns the script's function `run`, or else a call that runs all of it. It gets the module's name."""
    sys.argv = [script, name]
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))

    def run_whole():
        # type: () -> None
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise

    with open(script, "rb") as file:
        if not re.search(br"(?m)^def run\(\s*\)", file.read()):
            return run_whole
    run = runpy.run_path(script)["run"]  # type: Callable[[], Any]
    return run


def best_time(call):
    # type: (Callable[[], Any]) -> float
    times = []  # type: List[float]
    while sum(times) < LEAST_SECONDS or (len(times) < LEAST_CALLS and sum(times) < MOST_SECONDS):
        times.append(timeit.timeit(call, number=1))
    return min(times)


def main(name, script):
    # type: (str, str) -> None
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    random.seed(1)
    tf = importlib.import_module(name)
    if not os.path.realpath(str(tf.__file__)).startswith(os.path.realpath(sys.prefix) + "/"):
        sys.exit("%s was loaded instead of the wheel's own file" % tf.__file__)
    calls = {"script": script_call(script, name)} if script else make_calls(tf)
    for line in iter(sys.stdin.readline, ""):
        sys.stdout.write("\ntimed %.9f\n" % best_time(calls[line.strip()]))
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
