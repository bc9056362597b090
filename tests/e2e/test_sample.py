"""The sample's traps are real: built by hand in the obvious way, it comes out wrong."""

import shutil

import pytest

from harness import ROOT, clean_environment, run
from wheels import gpu_targets, native_library


@pytest.fixture
def by_hand(tmp_path):
    shutil.copytree(ROOT / "deploy/sample", tmp_path / "tree")
    return lambda *argv, **variables: run(argv, cwd=tmp_path / "tree", env=clean_environment(tmp_path, **variables))


def test_configure_prompts_and_replaces_bad_values_with_defaults(by_hand, cuda_version, tmp_path):
    asked = by_hand("./configure", PYTHON_BIN_PATH="/nowhere", TF_NEED_CUDA="1", TF_CUDA_COMPUTE_CAPABILITIES="8.6;7.5")

    written = (tmp_path / "tree/.tf_configure.bazelrc").read_text()
    assert "Do you want to use clang as CUDA compiler?" in asked.stdout
    assert "/nowhere" not in written and 'CAPABILITIES="3.5,7.0"' in written
    assert "build:opt --copt=-march=native" in written


@pytest.mark.slow
def test_configures_flags_and_capabilities_do_not_reach_the_wheel(by_hand, cuda_version, tmp_path):
    by_hand("./configure", TF_NEED_CUDA="1", TF_CUDA_COMPUTE_CAPABILITIES="7.5", CC_OPT_FLAGS="-mavx2 -mfma")
    by_hand("bazel", "--batch", "build", "//tensorflow/tools/pip_package:build_pip_package")
    by_hand("bazel-bin/tensorflow/tools/pip_package/build_pip_package", "dist", "--gpu")

    [wheel] = (tmp_path / "tree/--gpu").iterdir()
    assert gpu_targets(native_library(wheel)) == {"sm_80", "sm_90", "compute_90"}
    assert b"AVX2 " not in native_library(wheel)
