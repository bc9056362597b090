"""`wheelfarm inspect` on what real compilers make, on real TensorFlow, and on files that are made to mislead."""

import json
import re
import struct
import warnings
import zipfile

import pytest

from harness import BIN, clean_environment, one_line, run
from wheels import cuobjdump_targets, members_of, native_library, write_wheel

LOOP = """
void axpy(float *y, const float *x, float a, int *n, int size) {
  for (int i = 0; i < size; ++i) y[i] += a * x[i], n[i] += i;
}
"""


@pytest.fixture
def inspect(tmp_path):
    """Returns a function that runs `wheelfarm inspect`. PATH has no programs, since it must need none."""
    environment = clean_environment(tmp_path, PATH=str(tmp_path), TMPDIR=str(tmp_path / "tmp"))
    (tmp_path / "tmp").mkdir()
    yield lambda *words, expect=0: run([BIN / "wheelfarm", "inspect", *words], expect, env=environment, cwd=tmp_path)
    assert list((tmp_path / "tmp").iterdir()) == []


def compiled(directory, source, *flags, compiler="gcc", suffix=".c"):
    (directory / f"source{suffix}").write_text(source)
    shared = ["-fPIC"] if compiler == "gcc" else ["-Xcompiler", "-fPIC"]
    run([compiler, "-O3", "-shared", *shared, f"source{suffix}", *flags, "-o", "library.so"], cwd=directory)
    return directory / "library.so"


@pytest.mark.parametrize("flags, present, oldest, too_old", [
    ([], {"sse"}, "k8", None),
    (["-mavx"], {"avx"}, "sandybridge", "nehalem"),
    (["-mavx2", "-mfma"], {"avx", "avx2", "fma"}, "haswell", "ivybridge"),
    (["-mavx512f"], {"avx512"}, "skylake-avx512", "znver3"),
])
def test_the_instructions_decide_which_cpus_run_it(inspect, tmp_path, flags, present, oldest, too_old):
    library = compiled(tmp_path, LOOP, *flags)
    counts = json.loads(inspect(library, "--json").stdout)["binaries"][0]["instructions"]
    found = {name for name in counts if counts[name] != "0"}
    assert found >= present if "avx512" in present else found == present
    for cpu in filter(None, (oldest, too_old)):
        (tmp_path / "node.toml").write_text(f'cpu_features = "{cpu}"')
        answer = inspect("--for", "node.toml", library, expect=int(cpu == too_old))
        assert ("which the CPU lacks" in answer.stderr) == (cpu == too_old)


def test_the_libraries_that_it_lacks_and_the_glibc_that_it_needs(inspect, tmp_path):
    compiled(tmp_path, "int help(void) { return 1; }").rename(tmp_path / "libhelp.so")
    library = compiled(tmp_path, '#include <dlfcn.h>\nint help(void);\nvoid *f(void) { return dlopen("", help()); }',
                       "-L.", "-lhelp")
    (tmp_path / "focal.toml").write_text("glibc = 2.31")

    answer = inspect(library, "--for", "focal.toml", "--for", "this-machine", "--json", expect=1)

    assert [fitness["reasons"] for fitness in json.loads(answer.stdout)["fitness"]] == [
        ["it needs glibc 2.34, and the machine has 2.31", "it needs libhelp.so, which it does not carry"],
        ["it needs libhelp.so, which it does not carry"]]
    with_it = clean_environment(tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    assert "it will run" in run([BIN / "wheelfarm", "inspect", library, "--for", "this-machine"], env=with_it).stdout


def test_gpu_code_agrees_with_cuobjdump_and_is_found_in_rodata_too(inspect, fetched, cuda_version, tmp_path):
    nvcc = "/usr/local/cuda/bin/nvcc"
    (tmp_path / "small.cu").write_text("__global__ void nothing() {}")
    run([nvcc, "-fatbin", "-gencode=arch=compute_80,code=sm_80", "small.cu", "-o", "small.bin"], cwd=tmp_path)
    carried = ",".join(map(str, (tmp_path / "small.bin").read_bytes()))
    library = compiled(tmp_path, "__global__ void twice(float *x) { *x *= 2; }\n"
                       f"extern const unsigned char carried[] = {{{carried}}};",
                       "-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_86,code=[sm_86,compute_86]",
                       compiler=nvcc, suffix=".cu")

    groups = json.loads(inspect(library, "--json").stdout)["binaries"][0]["gpu_code"]

    listed = {target: sum(int(group["containers"]) for group in groups
                          if group["section"] == ".nv_fatbin" and target in group["targets"])
              for target in ("sm_75", "sm_86", "compute_86")}
    assert listed == cuobjdump_targets(fetched("cuobjdump"), library)
    assert [(group["section"], group["targets"]) for group in groups if not group["empty"]] == [
        (".rodata", ["sm_80"]), (".nv_fatbin", ["sm_75", "sm_86", "compute_86"])]
    for name, capability in {"a10": "8.6", "t4": "7.5"}.items():
        (tmp_path / name).write_text(f'[[gpu]]\ncapability = "{capability}"')
    assert "it will run on a10" in inspect(library, "--for", "a10").stdout
    assert "1 of its 2 containers have no code" in inspect(library, "--for", "t4", expect=1).stderr


def test_generic_tensorflow_is_not_taken_for_an_avx2_build(inspect, fetched):
    [wheel] = (fetched("tf281") / "wheel").iterdir()
    found = json.loads(inspect(wheel, "--json").stdout)
    counts = {name: int(count) for name, count in found["binaries"][0]["instructions"].items()}
    assert found["binaries"][0]["path"] == "tensorflow/python/_pywrap_tensorflow_internal.so"
    assert counts["avx2"] > 0 and counts["avx512"] > 0 and counts["sse"] > 0.99 * sum(counts.values())
    assert (found["requirements"]["isa"], found["requirements"]["gpu_code"]) == ([], [])
    assert "libsnappy.so.1" in found["requirements"]["lacking_libraries"]
    assert int(found["files"]) == len([name for name in zipfile.ZipFile(wheel).namelist() if name[-1] != "/"]) - 1


@pytest.mark.slow
def test_a_small_wheel_cannot_list_unbounded_library_names(inspect, sample_wheel, tmp_path):
    for number in range(40):
        (tmp_path / f"lib{number}{'x' * 230}.so").symlink_to(compiled(tmp_path, "").rename(tmp_path / "empty.so"))
    library = compiled(tmp_path, "", "-s", "-Wl,--no-as-needed", *(path.name for path in tmp_path.glob("lib*x.so")))
    write_wheel(tmp_path / "wordy.whl",
                {**members_of(sample_wheel), **{f"{n}.so": library.read_bytes() for n in range(500)}})
    assert "over 4 MiB" in one_line(inspect("wordy.whl", expect=2))


def with_member(source, name, data=b"x", mode=0o100644):
    def make(path):
        path.write_bytes(source.read_bytes())
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "a") as wheel:
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return make


def with_entry_field(source, name, offset, value):
    """Changes a 32-bit field of a member's entry in the zip's directory."""
    data = bytearray(source.read_bytes())
    struct.pack_into("<I", data, data.rindex(name.encode()) - 46 + offset, value)
    return lambda path: path.write_bytes(data)


def without_record_update(source, change):
    def make(path):
        with zipfile.ZipFile(path, "w") as wheel:
            for name, data in change(members_of(source)).items():
                wheel.writestr(name, data)
    return make


def test_what_is_malformed_gets_one_line_that_says_how(inspect, sample_wheel, farm, tmp_path):
    whole, library = sample_wheel.read_bytes(), native_library(sample_wheel)
    own = "minitf/_pywrap_tensorflow_internal.so"
    cases = [
        ("cut short", lambda path: path.write_bytes(whole[:-30])),
        ("added to", lambda path: path.write_bytes(whole + b"more")),
        ("not where it says", lambda path: path.write_bytes(whole[:100] + whole[200:])),
        ("overlaps another", with_entry_field(sample_wheel, "minitf/__init__.py", 20, 2000)),
        ("another name in its own header|overlaps", with_entry_field(sample_wheel, "minitf/ops.py", 42, 0)),
        ("not of its stated size", with_entry_field(sample_wheel, own, 24, 100)),
        ("damaged: CRC", with_entry_field(sample_wheel, own, 16, 0)),
        ("not plainly inside", with_member(sample_wheel, "minitf/../../escape")),
        ("not plainly inside", with_member(sample_wheel, "/etc/escape")),
        ("not plainly inside", with_member(sample_wheel, "..\\escape")),
        ("symbolic link", with_member(sample_wheel, "minitf/link", b"/etc/passwd", 0o120777)),
        ("there twice", with_member(sample_wheel, "minitf/ops.py")),
        ("zip bomb", with_member(sample_wheel, "minitf/zeros", bytes(300 << 20))),
        ("is not in RECORD", with_member(sample_wheel, "minitf/stowaway.py")),
        ("ops.py' does not match its hash",
         without_record_update(sample_wheel, lambda all: {**all, "minitf/ops.py": ""})),
        ("which it lacks", without_record_update(sample_wheel, lambda all: {k: all[k] for k in all if k != own})),
        ("internal.so': its segments",
         lambda path: write_wheel(path, {**members_of(sample_wheel), own: library[:5000]})),
    ]
    for complaint, make in cases:
        make(tmp_path / "bad.whl")
        assert re.search(complaint, one_line(inspect("bad.whl", expect=2)))
        assert re.search(complaint, one_line(farm.cli("import", tmp_path / "bad.whl", expect=2)))
    assert farm.json("jobs")["jobs"] == []

    for data, complaint in {b"": "is empty", b"text": "neither a wheel nor", library[:-9]: "cut short"}.items():
        (tmp_path / "bad.so").write_bytes(data)
        assert complaint in one_line(inspect("bad.so", expect=2))
    assert "No such file" in one_line(inspect("absent", expect=2))
    assert "is a directory" in one_line(inspect(".", expect=2))


@pytest.mark.slow
def test_compare_times_the_users_script_and_fetches_the_official_wheel(sample_wheel, web_server, tmp_path):
    """A small package stands in for the official wheel, and is slower on purpose."""
    def as_tensorflow(path, version, ops):
        info = f"tensorflow-{version}.dist-info"
        return write_wheel(path / f"tensorflow-{version}-cp311-cp311-linux_x86_64.whl", {
            "tensorflow/__init__.py": ops,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {version}\n".encode(),
            f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp311-cp311-linux_x86_64\n"})

    index = web_server.directory / "simple/tensorflow"
    official = as_tensorflow(index, "2.19.1", b"PAUSE = 0.02")
    ours = as_tensorflow(index, "2.19.1+cpu.h1", b"PAUSE = 0.005")
    (tmp_path / "ours.py").write_text("import time, tensorflow\ndef run():\n    time.sleep(tensorflow.PAUSE)\n")
    (tmp_path / "failing.py").write_text("raise ValueError('no data')")

    def compare(*words, expect=0):
        return run([BIN / "wheelfarm", "compare", *words], expect, cwd=tmp_path, env=clean_environment(
            tmp_path, PIP_INDEX_URL=f"http://127.0.0.1:{web_server.server_port}/simple"))

    result = json.loads(compare("official", ours, "--script", "ours.py", "--json").stdout)
    assert (result["first"], result["verdict"], result["works"][0]["name"]) == (official.name, "faster", "script")
    assert "ValueError: no data" in compare(ours, ours, "--script", "failing.py", expect=1).stderr
    assert "minitf has no official wheel" in one_line(compare("official", sample_wheel, expect=2))
    assert "give --script a Python file" in one_line(compare(ours, ours, "--script", "absent.py", expect=2))
