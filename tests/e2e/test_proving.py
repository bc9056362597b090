"""Builds that succeed and leave a wheel that does not work: the right check catches each, and none is published."""

import json

import pytest

from harness import checks_of, http, install_and_run, last_attempt, require_cpu, one_line, run, toolchain
from wheels import altered, write_package

RULES = "third_party/toolchain/cuda.bzl"
MAKE_WHEEL = "tensorflow/tools/pip_package/make_wheel.py"
CUDA = ["--caps", "7.5,8.6"]
AVX2 = ["--isa", "avx2,fma"]


def index_of(server):
    return f'private_hosts = ["{server.address}"]\npip_index_url = "http://{server.address}/simple"\n'


def fault(name, *values, core=False):
    return pytest.param(*values, id=name, marks=() if core else pytest.mark.slow)


def compiling_with(flags):
    """Returns an edit that puts these compiler flags after the farm's own."""
    return ".bazelrc", "build -c opt", f"build -c opt --per_file_copt=.*@{flags}"


@pytest.mark.parametrize("spec, file, old, new, check, complaint", [
    fault("the builder's CPU leaks in", [], *compiling_with("-mavx2,-mfma"),
          "emulation", "on a plain x86-64 CPU, the verify step was killed by an illegal instruction", core=True),
    fault("one feature more than promised", ["--isa", "avx2"], *compiling_with("-mfma"),
          "emulation", "on a CPU with just avx2, the verify step was killed by an illegal instruction"),
    fault("no code for the card", CUDA, RULES, "in CAPABILITIES:", "in CAPABILITIES[1:]:",
          "contents", "it has no machine code for capability 7.5, only sm_86, compute_86"),
    fault("CPU-only by accident", CUDA, "tensorflow/core/BUILD", "if CUDA_PATH else", "if False else",
          "contents", "it has no GPU code"),
    fault("needs a newer glibc", ["--glibc", "2.36"], MAKE_WHEEL, "file.read()",
          'file.read().replace(b"GLIBC_2.27", b"GLIBC_2.38")', "contents", "needs glibc 2.38, but is to run on 2.36"),
    fault("the wrong Python", [], MAKE_WHEEL, "sys.version_info[:2]", "(3, 10)",
          "contents", "but minitf 2.8.0 for Python 3.11"),
    fault("no CPU flag applied", AVX2, *compiling_with("-mno-sse3"),
          "contents", "the CPU flags did not reach the compiler"),
    fault("some CPU flags applied", AVX2, *compiling_with("-mno-avx2,-mno-fma"), "import", "not compiled to use avx2"),
    fault("only PTX", CUDA, RULES, "code=sm_%s", "code=compute_%s",
          "contents", "it has no machine code for capability 7.5, only", core=True),
    fault("a library of the builder's", [], "tensorflow/python/BUILD", "else []",
          'else ["-Wl,--no-as-needed", "-lsqlite3"]', "contents", "it needs libsqlite3.so.0"),
    fault("an untrue RECORD", [], MAKE_WHEEL, "hashlib.sha256(data)", "hashlib.sha256(data[1:])",
          "contents", "does not match its hash in RECORD"),
])
def test_a_planted_fault_fails_the_right_check(farm, fast_venv, cuda_version, avx2_and_fma, spec, file, old, new,
                                               check, complaint):
    farm.edit(file, old, new)
    farm.start_worker("alpha", fast_venv)

    job = farm.json("build", "--sample", *spec, *(["--cuda", cuda_version] if spec is CUDA else []), expect=1)["job"]

    results = checks_of(last_attempt(job)["report"])
    assert [name for name in results if results[name] == "FAILED"] == [check]
    assert complaint in job["failure"] and job["diagnosis"]["cause"] == "check-failed" and len(job["attempts"]) == 1
    assert farm.json("wheels", "--all")["wheels"] == []
    assert http(f"http://{farm.http}/variants/{job['variant']}/simple/")[0] == 404
    assert "on no index" in one_line(farm.cli("get", "job-1", expect=4, WHEELFARM_TOKEN=""))
    kept = farm.json("get", "job-1")
    assert (kept["wheel"]["caveats"], kept["pip_command"]) == ([f"failed its {check} check"], "")
    assert (farm.home / job["kept_wheel"]["filename"]).stat().st_size == int(job["kept_wheel"]["file"]["size_bytes"])


def test_a_check_that_could_not_run_is_tried_again_from_the_kept_wheel(farm, fake_bazel, web_server):
    farm.edit(MAKE_WHEEL, "REQUIREMENTS = []", 'REQUIREMENTS = ["helper"]')
    worker = farm.start_worker("alpha", index_of(web_server) + fake_bazel)

    first = farm.json("build", "--sample", expect=1)["job"]
    assert [attempt["kind"] for attempt in first["attempts"]] == ["BUILD", "VERIFY", "VERIFY"]
    assert first["diagnosis"]["cause"] == "check-not-run"
    assert set(checks_of(last_attempt(first)["report"]).values()) == {"PASSED", "NOT_RUN"}

    worker.stop()
    write_package(web_server.directory, "helper", "1.0", b"")
    farm.start_worker("beta", index_of(web_server) + fake_bazel)
    second = farm.json("build", "--sample", "--provenance")

    assert [attempt["kind"] for attempt in second["job"]["attempts"]] == ["VERIFY"]
    assert "bazel build" not in farm.log("2")
    assert second["wheel"]["file"] == first["kept_wheel"]["file"]
    with open(second["provenance_path"]) as provenance:
        assert json.load(provenance)["predicate"]["runDetails"]["builder"]["id"].endswith(":alpha")


def test_retry_repeats_just_the_checks_of_a_wheel_that_failed_one(farm, fast_venv, sample_wheel, tmp_path):
    (tmp_path / "lab").mkdir()
    dependent = altered(sample_wheel, tmp_path / "a.whl", "ops.py", b"import array",
                        f"import array; open('{tmp_path}/lab/licence')".encode())
    farm.start_worker("alpha", fast_venv + f'mounts = ["{tmp_path}/lab"]')
    farm.cli("import", dependent, expect=1)
    (tmp_path / "lab/licence").touch()

    job = farm.finish(farm.cli("retry", "1").stdout.strip())

    assert (job["state"], last_attempt(job)["kind"]) == ("SUCCEEDED", "VERIFY")
    assert farm.json("retry", "1")["outcome"] == "ALREADY_BUILT"

    (tmp_path / "lab/licence").unlink()
    forced = farm.finish(farm.cli("retry", "1", "--force").stdout.strip())
    (tmp_path / "lab/licence").touch()
    job = farm.finish(farm.cli("retry", forced["id"]).stdout.strip())
    assert (job["build_number"], job["wheel"]["file"]) == (2, forced["kept_wheel"]["file"])


@pytest.mark.slow
def test_a_dependency_that_needs_a_newer_cpu_is_not_blamed_on_the_wheel(farm, sample_wheel, web_server, tmp_path):
    require_cpu("popcnt")
    (tmp_path / "p.c").write_text("int f(unsigned x) { return __builtin_popcount(x); }")
    run(["gcc", "-shared", "-mpopcnt", "p.c", "-o", "p.so"], cwd=tmp_path)
    write_package(web_server.directory, "helper", "1.0", b"import ctypes; ctypes.CDLL(__file__[:-2] + 'bin').f(1)",
                  {"helper.bin": (tmp_path / "p.so").read_bytes()})
    dependent = altered(sample_wheel, tmp_path / "a.whl", "METADATA", b"Summary:", b"Requires-Dist: helper\nSummary:")
    dependent = altered(dependent, tmp_path / "b.whl", "ops.py", b"import array", b"import array, helper")
    farm.start_worker("alpha", index_of(web_server))

    emulation = farm.json("import", dependent)["wheel"]["report"]["checks"][-1]

    assert emulation["result"] == "PASSED"
    assert "sse4.2; its Python or a dependency does not run on less" in emulation["detail"]


def test_what_qemu_cannot_emulate_is_reported_as_not_run(farm, fast_venv, sample_wheel, tmp_path):
    """Real qemu is asked for a feature that the test machine need not have."""
    qemu = tmp_path / "qemu"
    qemu.write_text('#!/bin/sh\nmodel=$2\nshift 2\nexec qemu-x86_64-static -cpu "$model,+avx512f" "$@"')
    qemu.chmod(0o755)
    farm.start_worker("alpha", f'qemu = "{qemu}"\n' + fast_venv)

    wheel = farm.json("import", sample_wheel)["wheel"]

    assert wheel["report"]["checks"][-1]["detail"] == "qemu does not emulate avx512f"
    assert wheel["caveats"] == ["imported by admin", "not run under qemu"]


@pytest.mark.slow
def test_from_2_18_the_checks_and_the_pip_line_use_the_extra(farm, fetched, cuda_version, web_server, tmp_path):
    farm.edit(MAKE_WHEEL, "REQUIREMENTS = []", """REQUIREMENTS = ['cudalibs; extra == "and-cuda"']""")
    farm.edit(MAKE_WHEEL, '"Requires-Python: >=3.6"', '"Requires-Python: >=3.6", "Provides-Extra: and-cuda"')
    farm.edit("tensorflow/python/ops.py", "import array", "import array, cudalibs")
    write_package(web_server.directory, "cudalibs", "1.0", b"")
    index = f"http://{web_server.address}/simple"
    farm.start_worker("alpha", index_of(web_server) +
                      f'[[toolchain]]\nname = "new"\nbazel = "{fetched("bazel-6.5.0")}/bin/bazel"')

    built = farm.json("build", "--sample", "--tf", "2.18", "--cuda", cuda_version, "--caps", "7.5")

    assert "'minitf[and-cuda]==2.18.0+" in built["pip_command"]
    program = "import minitf; print(minitf.__version__)"
    assert install_and_run(tmp_path, f"PIP_INDEX_URL={index} {built['pip_command']}", program) == "2.18.0"


@pytest.mark.slow
@pytest.mark.parametrize("name, python", [("tf114", "3.7"), ("tf1-python27", "2.7")])
def test_real_tensorflow_1_passes_in_graph_mode(farm, fetched, web_server, name, python):
    require_cpu("avx")
    [wheel] = (fetched(name) / "wheel").iterdir()
    farm.start_worker("alpha", "download_toolchains = false\n" + index_of(web_server) + toolchain("old", fetched(name)))

    imported = farm.json("import", wheel)["wheel"]

    assert imported["spec"]["python"] == python and set(checks_of(imported["report"]).values()) == {"PASSED"}
    assert "beyond the release's limits" in imported["report"]["checks"][1]["detail"]
    assert ("avx" in imported["spec"]["isa"], "avx2" in imported["spec"]["isa"]) == (python == "2.7", False)
    assert "in graph mode" in imported["report"]["checks"][3]["detail"]
