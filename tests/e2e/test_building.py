"""Real Bazel, compilers and pip, from a request to an installed wheel."""

import hashlib
import json
import re

import pytest

from harness import checks_of, http, install_and_run, last_attempt, one_line, run
from wheels import assert_record_is_true, gpu_targets, native_library

COMPUTE = """
import minitf as tf
print(tf.matmul([[1, 2], [3, 4]], [[5, 6], [7, 8]]).numpy().tolist(), tf.sysconfig.get_build_info()["cpu_features"])
"""
PRODUCT = "[[19.0, 22.0], [43.0, 50.0]]"


def assert_profile_is_of_a_compile(farm, job_id):
    attempt = last_attempt(farm.job(job_id))
    profile, starts = attempt["profile"], {step["name"]: int(step["start_ms"]) for step in attempt["progress"]["steps"]}
    on_path = sum(int(action["duration_ms"]) for action in profile["critical_path"])
    assert 0 < on_path <= int(profile["critical_path_ms"]) < starts["package"] - starts["build"]
    assert any(action["description"].startswith("Compiling tensorflow/") for action in profile["slowest_actions"])
    assert 100 < int(profile["peak_memory_mb"]) < 4000
    assert re.search(r"steps .*build \d.*critical path .*slowest .*peak memory .*cache misses ",
                     farm.cli("status", job_id).stdout, re.DOTALL)


def test_two_workers_build_a_cuda_wheel_once_and_share_the_cache(farm, cuda_version, avx2_and_fma, tmp_path):
    workers = {name: farm.start_worker(name) for name in ("alpha", "beta")}
    spec = ["--sample", "--cuda", cuda_version, "--caps", "7.5,8.6", "--isa", "avx2,fma"]

    built = farm.cli("build", *spec, "-o", tmp_path / "dist")
    assert re.search(r"\[#+ *\] +\d+%  build \d+/\d+", built.stderr)
    pip_line = built.stdout.splitlines()[-1]
    assert pip_line.startswith(f"pip install --index-url http://{farm.http}/variants/")
    assert install_and_run(tmp_path, pip_line, COMPUTE) == PRODUCT + " ['SSE4.2', 'AVX', 'AVX2', 'FMA']"

    first = farm.job("1")
    [wheel] = (tmp_path / "dist").iterdir()
    label = rf"cu{cuda_version.replace('.', '')}\.sm75\.sm86\.avx2\.fma\.h[0-9a-f]{{8}}"
    assert re.fullmatch(rf"minitf-2\.8\.0\+{label}-cp311-cp311-manylinux_2_\d\d_x86_64\.whl", wheel.name)
    assert hashlib.sha256(wheel.read_bytes()).hexdigest() == first["wheel"]["file"]["sha256"]
    assert_record_is_true(wheel)
    assert gpu_targets(native_library(wheel)) == {"sm_75", "sm_86", "compute_86"}
    (tmp_path / "library.so").write_bytes(native_library(wheel))
    assert re.search(r"vfmadd\w+ps .*%ymm", run(["objdump", "-d", tmp_path / "library.so"]).stdout)
    assert checks_of(first["wheel"]["report"]) == {
        **dict.fromkeys(["contents", "install", "import", "matmul", "emulation"], "PASSED"), "gpu": "NOT_RUN"}
    cold = last_attempt(first)["progress"]
    assert cold["actions_cached"] == "0" and int(cold["actions_run"]) > 30
    assert_profile_is_of_a_compile(farm, "1")
    assert "no build with this toolchain had succeeded" in last_attempt(first)["profile"]["cache_miss_reason"]

    respelled = ["--sample", "--cuda", f"CUDA{cuda_version}", "--caps", "sm_86 sm_75", "--isa", "FMA", "--isa", "AVX2"]
    again = farm.json("build", *respelled)
    assert again["job"] == first
    assert len(farm.json("jobs")["jobs"]) == 1

    workers.pop(last_attempt(first)["worker_name"]).stop()
    forced = farm.json("build", *spec, "--force")
    assert [last_attempt(forced["job"])["worker_name"]] == list(workers)
    warm = last_attempt(forced["job"])["progress"]
    assert (warm["actions_cached"], warm["actions_run"]) == (cold["actions_run"], "0")
    assert last_attempt(forced["job"])["profile"]["cache_miss_reason"] == ""
    assert native_library(forced["path"]) == native_library(wheel)
    assert forced["wheel"]["filename"] == wheel.name.replace("-cp311", ".b2-2-cp311", 1)

    for published in (first["wheel"], forced["wheel"]):
        status, page = http(published["index_url"] + "minitf/")
        assert status == 200 and page.count(b"<a href") == 1 and published["file"]["sha256"].encode() in page
    assert farm.json("get", wheel.name, "-o", tmp_path / "again")["wheel"] == first["wheel"]
    assert (tmp_path / "again" / wheel.name).read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("release, bazel", [pytest.param("2.17", "6.5.0", marks=pytest.mark.slow), ("2.19", "6.5.0"),
                                            pytest.param("2.20", "7.4.1", marks=pytest.mark.slow)])
def test_each_later_recipe_gets_the_spec_past_its_traps(farm, fast_venv, fetched, cuda_version, tmp_path, release,
                                                        bazel):
    toolchain = fast_venv.replace('"host"', '"new"')
    farm.start_worker("alpha", f'{toolchain}bazel = "{fetched("bazel-" + bazel)}/bin/bazel"')
    built = farm.json("build", "--sample", "--tf", release, "--compiler", "clang", "--cuda", cuda_version,
                      "--caps", "T4", "--feature", "xla=off,nccl=off", "--config", "mkl",
                      "--bazel-flag=--define=ours=1")
    assert last_attempt(built["job"])["toolchain"] == "new"
    assert "//tensorflow/tools/pip_package:wheel" in farm.log("1")
    assert_profile_is_of_a_compile(farm, "1")
    assert built["wheel"]["filename"].startswith(f"minitf-{release}.0+")
    assert gpu_targets(native_library(built["path"])) == {"sm_75", "compute_75"}
    program = "import json, minitf; print(json.dumps(minitf.sysconfig.get_build_info()['defines']))"
    assert json.loads(install_and_run(tmp_path, built["pip_command"], program)) == {
        "with_xla_support": "false", "no_nccl_support": "true", "build_with_mkl": "true", "ours": "1",
        **({"clang_local": "true"} if release == "2.20" else {})}


def test_a_compile_error_keeps_its_log_and_publishes_nothing(farm):
    farm.edit("tensorflow/core/kernels/matmul_cpu.cc", "op.depth; ++k", "op.deepth; ++k")
    farm.start_worker("alpha")

    failed = farm.cli("build", "--sample", expect=1)

    assert failed.stdout == ""
    assert re.search(r"matmul_cpu.cc.*deepth.*wheelfarm logs 1", failed.stderr.splitlines()[-1])
    job = farm.job("1")
    assert (job["state"], len(job["attempts"])) == ("FAILED", 1)
    assert job["diagnosis"]["retry"] == "no" and "deepth" in job["diagnosis"]["lines"][-1]["text"]
    profile = last_attempt(job)["profile"]
    assert int(profile["critical_path_ms"]) > 0 and int(profile["peak_memory_mb"]) > 100
    assert any(action["description"].startswith("Compiling ") for action in profile["slowest_actions"])
    assert farm.json("wheels")["wheels"] == []
    assert http(f"http://{farm.http}/variants/{job['variant']}/simple/minitf/")[0] == 404
    log = farm.log("1")
    assert "Configuration finished" in log and "deepth" in log
    assert "already failed" in one_line(farm.cli("cancel", "1", expect=3))

    farm.coordinator.stop()
    farm.start_coordinator()
    assert list((farm.state / "logs").iterdir()) == []
    assert farm.log("1") == log
    assert [line for line in farm.log("1", "--json").splitlines() if "deepth" in line]
    assert farm.submit() == "2"


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_bazel_detects_the_specs_compiler_and_checks_what_it_includes(farm, tmp_path, compiler):
    farm.start_worker("alpha")
    built = farm.json("build", "--sample", "--compiler", compiler)
    assert install_and_run(tmp_path, built["pip_command"], COMPUTE) == PRODUCT + " []"
    assert (b"clang version" in native_library(built["path"])) == (compiler == "clang")

    farm.append("tensorflow/core/kernels/matmul_cpu.cc", '#include "tensorflow/core/platform/cpu_features.h"\n')
    failed = farm.json("build", "--sample", "--compiler", compiler, expect=1)["job"]
    assert "undeclared inclusion" in failed["failure"] and len(failed["attempts"]) == 1
    assert failed["diagnosis"]["cause"] == "undeclared-inclusion"
