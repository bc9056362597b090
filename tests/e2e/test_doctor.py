"""`wheelfarm doctor`, on the sample and on official wheels. A script stands in for nvidia-smi."""

import json
import os
import shlex

import pytest

from harness import (BIN, PYTHON, clean_environment, install_and_run, one_line, path_with_gpu, require_program, run,
                     write_program)

A100 = 'echo "NVIDIA A100-SXM4-40GB, 40960, 550.54.14, 8.0"'


def doctor(home, python, expect, **variables):
    """Returns the report, with each symptom's causes and fixes as one text."""
    said = run([BIN / "wheelfarm", "doctor", "--json", "--python", python], expect,
               env=clean_environment(home, **variables))
    report = json.loads(said.stdout)
    for item in report["items"]:
        report[item["symptom"]] = f"{report.get(item['symptom'], '')}{item['cause']} [{item['fix']}]\n"
    return report


def without_avx(directory, python):
    require_program("qemu-x86_64-static")
    return write_program(directory / "emulated", f'#!/bin/sh\nexec qemu-x86_64-static -cpu Westmere {python} "$@"\n')


def test_it_gives_the_line_of_the_farms_wheel_that_works(farm, fast_venv, avx2_and_fma, tmp_path):
    farm.start_worker("alpha", fast_venv)
    tuned, plain = (farm.json("build", "--sample", "--isa", isa) for isa in ("avx2,fma", "none"))
    install_and_run(tmp_path, tuned["pip_command"], "")
    python = tmp_path / "venv/bin/python"
    assert doctor(tmp_path, python, 0)["works"]
    assert "unset OMP_NUM_THREADS" in doctor(tmp_path, python, 0, OMP_NUM_THREADS="1")["slow"] or os.cpu_count() == 1

    emulated = without_avx(tmp_path, python)
    report = doctor(tmp_path, emulated, 1, WHEELFARM_COORDINATOR=farm.grpc)
    assert "it needs avx2 and fma" in report["crash"] and report["command"] == plain["pip_command"]
    run([python, "-m", *shlex.split(report["command"])], env=clean_environment(tmp_path))
    assert doctor(tmp_path, emulated, 0)["works"]
    assert "no GPU code" in doctor(tmp_path, python, 1, PATH=path_with_gpu(tmp_path, "a100", A100))["no GPU"]


def test_a_python_without_tensorflow_gets_one_line(tmp_path):
    for python, message in {PYTHON: "has no TensorFlow", "absent": "does not run as a Python"}.items():
        assert message in one_line(run([BIN / "wheelfarm", "doctor", "--python", python], 2,
                                       env=clean_environment(tmp_path)))


@pytest.mark.slow
def test_the_official_wheel_on_a_cpu_without_avx(fetched, tmp_path):
    emulated = without_avx(tmp_path, fetched("official-tensorflow") / "bin/python")
    report = doctor(tmp_path, emulated, 1)
    assert "it needs avx" in report["crash"]
    assert report["command"].startswith("wheelfarm build --tf 2.19.1 --for 'no AVX, Python 3.11")
    planned = run([BIN / "wheelfarm", "plan", "--json", *shlex.split(report["command"])[2:]],
                  env=clean_environment(tmp_path))
    assert json.loads(planned.stdout)["spec"]["isa"] == ["sse3"]
    assert "[unset OPENBLAS_CORETYPE]" in doctor(tmp_path, emulated, 1, OPENBLAS_CORETYPE="Haswell")["crash"]


@pytest.mark.slow
def test_the_official_wheel_with_cuda_missing_and_with_a_cudnn_that_is_too_old(fetched, tmp_path):
    python, path = fetched("official-tensorflow-gpu") / "bin/python", path_with_gpu(tmp_path, "a100", A100)
    report = doctor(tmp_path, python, 1, PATH=path)
    assert "it cannot open libcublas.so.12" in report["no GPU"] and "pip has installed neither" in report["no GPU"]
    assert "curand" not in report["no GPU"], "this release does not open it"
    assert report["command"].startswith("pip install 'tensorflow[and-cuda]==2.19.1'")

    (tmp_path / "cudnn.c").write_text("long cudnnGetVersion() { return 90100; }")
    run(["gcc", "-shared", "-Wl,-soname,libcudnn.so.9", "-o", tmp_path / "libcudnn.so.9", tmp_path / "cudnn.c"])
    report = doctor(tmp_path, python, 1, PATH=path, LD_LIBRARY_PATH=str(tmp_path))
    assert "it finds cuDNN 9.1" in report["crash"] and "was built with 9.3" in report["crash"]
