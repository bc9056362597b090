"""TensorFlow's own C++, compiled on the farm: the headers and some XLA sources of an official wheel."""

import json
import random
import shutil

import pytest

from harness import ROOT, SAMPLE_CATALOG, action_counts, clean_environment, require_cpu, run, toolchain
from wheels import members_of

WORKSPACE = """
load("//custom_op:installed.bzl", "installed_tensorflow")
installed_tensorflow(name = "installed_tensorflow")
"""
USE_THE_OP = """
import json, sys, tensorflow as tf
library = tf.load_op_library(sys.argv[1])
queries, keys = json.loads(sys.argv[2])
print(json.dumps([output.numpy().tolist() for output in library.best_matches(queries, keys, count=3)]))
try:
    library.best_matches(queries, keys, count=len(keys) + 1)
except tf.errors.InvalidArgumentError as error:
    print(error.message)
"""


def best_matches(queries, keys):
    """The scores and the indices. Of equal scores, the earlier key comes first."""
    products = [[sum(a * b for a, b in zip(query, key)) for key in keys] for query in queries]
    indices = [sorted(range(len(keys)), key=lambda index: -row[index])[:3] for row in products]
    return [[[row[index] for index in best] for row, best in zip(products, indices)], indices]


@pytest.mark.slow
def test_real_tensorflow_computes_with_an_op_that_the_farm_compiled(make_farm, fetched, tmp_path):
    require_cpu("avx")  # As the official wheels do.
    installed = fetched("official-tensorflow")
    farm = make_farm(catalog=SAMPLE_CATALOG + "memory_mb = 3000\nmemory_per_compile_mb = 1000")
    shutil.copytree(ROOT / "tests/e2e/custom_op", farm.tree / "custom_op")
    farm.append("WORKSPACE", WORKSPACE)
    farm.add_to_package('generate(name = "op", srcs = ["//custom_op:best_matches_op.so"], out = "best_matches_op.so", '
                        'cmd = "cp $2 $1")', ":op")
    config = toolchain("official", installed)
    first = farm.start_worker("alpha", config)

    built = farm.json("build", "--sample", "--toolchain", "official")

    assert built["wheel"]["requirements"]["lacking_libraries"] == ["libtensorflow_framework.so.2"]
    op = tmp_path / "best_matches_op.so"
    op.write_bytes(members_of(built["path"])[f"minitf/{op.name}"])
    defined = run(["nm", "--defined-only", op]).stdout.split()
    assert {"__xla_cpu_runtime_EigenSingleThreadedMatMulF32", "__xla_cpu_runtime_TopKF32"} <= set(defined)
    numbers = random.Random(1)
    queries, keys = ([[float(numbers.randint(-9, 9)) for _ in range(37)] for _ in range(rows)] for rows in (5, 23))
    computed, refused = run([installed / "bin/python", "-c", USE_THE_OP, op, json.dumps([queries, keys])],
                            env=clean_environment(tmp_path)).stdout.splitlines()
    assert json.loads(computed) == best_matches(queries, keys)
    assert "there are too few keys" in refused

    first.stop()
    farm.start_worker("beta", config)
    again = farm.json("build", "--sample", "--toolchain", "official", "--force")
    assert action_counts(again["job"]) == (action_counts(built["job"])[1], 0)
    assert members_of(again["path"])[f"minitf/{op.name}"] == op.read_bytes()
