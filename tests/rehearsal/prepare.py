"""Fetches all that one rehearsal needs from the package registries, so that it can then run with no network."""

import fcntl
import hashlib
import json
import pathlib
import re
import shutil
import subprocess

import official
from harness import BIN, ROOT
from official import numbers


class Unavailable(Exception):
    """The registries lack something that this rehearsal needs."""


def output_of(*argv):
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, f"{argv}\n{result.stdout[-2000:]}\n{result.stderr[-2000:]}"
    return result.stdout


def conda(fixtures, name, *packages):
    prefix = fixtures / "conda" / name
    prefix.parent.mkdir(exist_ok=True)
    # Several rehearsals may be prepared at once.
    with open(prefix.with_name(f"{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / ".complete").exists():
            return prefix
        shutil.rmtree(prefix, ignore_errors=True)
        result = subprocess.run(["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel",
                                 "conda-forge", "--prefix", prefix, *packages], capture_output=True, text=True)
        if "Could not solve" in result.stderr:
            raise Unavailable(f"conda-forge has no {' '.join(packages)}")
        assert result.returncode == 0, result.stderr
        (prefix / ".complete").touch()
    return prefix


def python_for(fixtures, version):
    more = ["virtualenv"] if version == "2.7" else []
    return conda(fixtures, f"python-{version}", f"python={version}", "pip", *more) / "bin/python"


def new_environment(python, directory):
    old = "python-2.7" in str(python)
    output_of(python, "-m", "virtualenv" if old else "venv", "--clear", *(["--no-download"] if old else []), directory)
    return directory / "bin/python"


def tools_for(fixtures, version):
    """The flags and the toolchain's parts for the nearest Bazel and compiler that conda-forge has."""
    release = numbers(version)
    bazel = "7.7.1" if release >= (2, 21) else "7.4.1" if release >= (2, 20) else "6.5.0" if release >= (2, 14) \
        else "5.4.1" if release >= (2, 9) else "4.2.2"
    parts = {"bazel": conda(fixtures, f"bazel-{bazel}", f"bazel={bazel}") / "bin/bazel"}
    if release >= (2, 13):
        clang = 18 if release >= (2, 19) else 17 if release >= (2, 16) else 16
        parts["clang"] = conda(fixtures, f"clang-{clang}", f"clang={clang}", f"lld={clang}") / "bin/clang"
    else:
        gcc = 9 if release >= (2, 9) else 7
        parts["gcc"] = conda(fixtures, f"gxx-{gcc}", f"gxx_impl_linux-64={gcc}") / "bin/x86_64-conda-linux-gnu-gcc"
    return ["--bazel", bazel, "--toolchain", "rehearsal"], parts


def toolkit_for(fixtures, spec, directory):
    """A stand-in for the parts that only compiling needs. Libraries that pip cannot bring are conda-forge's."""
    cuda, cudnn = spec["cuda"], spec["cudnn"]
    for name in ("bin", "include", "lib64/stubs"):
        (directory / name).mkdir(parents=True)
    (directory / "bin/nvcc").write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {cuda}, V{cuda}.0'\n")
    (directory / "bin/nvcc").chmod(0o755)
    macros = zip(["MAJOR", "MINOR", "PATCHLEVEL"], [*numbers(cudnn), 0])
    (directory / "include/cudnn.h").write_text("".join(f"#define CUDNN_{part} {number}\n" for part, number in macros))
    if not spec["cuda_runtime"]["packages"]:
        libraries = conda(fixtures, f"cuda-{cuda}", f"cudatoolkit={cuda}", f"cudnn={numbers(cudnn)[0]}") / "lib"
        for library in [*libraries.glob("libcu*"), *libraries.glob("libgomp*")]:
            (directory / "lib64" / library.name).symlink_to(library)
        shutil.copy("/usr/local/cuda/lib64/stubs/libcuda.so", directory / "lib64/stubs")
    return {"cuda": directory, "cudnn": directory}


def catalog_for(version):
    """What this machine cannot give the oldest releases: a Bazel before 4, and a glibc before 2.30."""
    series = ".".join(version.split(".")[:2])
    bazel = f'[[release]]\nlatest = "{version}"\nlike = "{series}"\nnewest_bazel = "4"\n'
    return bazel * (numbers(series) < (2, 7)) + '[[era]]\nglibc = ">=2"\n' * (numbers(series) < (2, 1))


def gpus_of(wheel):
    """The flags for the official wheel's CUDA and its machine code, and the members that a build for just those has.

    An official wheel has only PTX for its last capability, which no build of the farm's has. So that one is not asked
    for, build_info.py does not claim it, and a small library has the PTX for the one before it.
    """
    needs = json.loads(output_of(BIN / "wheelfarm", "inspect", wheel, "--json"))["requirements"]
    targets = max(needs["gpu_code"], key=lambda group: int(group["containers"]))["targets"]
    caps = [name for name in targets if name.startswith("sm_")]
    name, build_info = official.text_of(wheel, "/platform/build_info.py")
    changed = {name: re.sub(rb"\['(sm|compute)_\d+'[^]]*]", str(caps).encode(), build_info)}
    if (ptx := caps[-1].replace("sm", "compute")) not in targets:
        source = wheel.with_name("kernel.cu")
        source.write_text("__global__ void Kernel(int* out) { *out = 1; }")
        output_of("/usr/local/cuda/bin/nvcc", "-shared", "-Xcompiler=-fPIC", "-cudart=none", f"-arch={caps[-1]}",
                  source, "-o", source.with_suffix(".so"))
        changed[name.replace("build_info.py", f"{ptx}.so")] = source.with_suffix(".so").read_bytes()
    return ["--cuda", needs["cuda"], "--caps", ",".join(caps)], changed


def write_tree(tree, version, wheel):
    """The tree has the release's way of packaging, and says in setup.py what the wheel requires."""
    release = numbers(version)
    shutil.copytree(ROOT / "tests/rehearsal/tree", tree)
    (tree / "RELEASE").write_text(version)
    package = tree / "tensorflow/tools/pip_package"
    imports = ["setuptools", "wheel"] + ["numpy", "six"] * (release < (2, 14)) + ["mock"] * (release < (2, 4)) + \
        ["keras_preprocessing"] * ((1, 12) <= release < (2, 14))
    rule, name, more = ("wheel", "wheel", "") if release >= (2, 17) else (
        "packaging_script", "build_pip_package", f"imports = {imports}, takes_project_name = {release >= (1, 12)}")
    (package / "BUILD").write_text(
        f'load(":packaging.bzl", "{rule}")\n{rule}(\n    name = "{name}",\n    wheel = "{wheel}", {more}\n)\n')
    (package / ("setup.py.tpl" if release >= (2, 20) else "setup.py")).write_text(
        f"from setuptools import setup\nREQUIRED_PACKAGES = {official.requirements(wheel)}\n"
        "setup(install_requires=REQUIRED_PACKAGES)\n")


def fill_index(index, python, plan, wheel):
    """Downloads what the real index gives that Python for the plan's own requirements, and for the wheel's."""
    spec = plan["spec"]
    pip = new_environment(python, index.with_name("downloader"))
    newer_pip = "pip>=20.3" if numbers(spec["python"]) >= (3, 6) else "pip>=20.3,<21"
    output_of(pip, "-m", "pip", "install", newer_pip)
    download = [pip, "-m", "pip", "download", "--no-cache-dir", "--dest", index,
                "--only-binary", ",".join(spec["pip_only_binary"])]
    output_of(*download, newer_pip, "setuptools", "wheel")
    limits = spec["pip_constraints"]
    # Python 2.7's pip refuses two requirements for one package.
    unlimited = [package for package in spec["recipe"]["pip_requirements"]
                 if not any(re.match(rf"{package}\b", limit) for limit in limits)]
    output_of(*download, "wheel", *set(unlimited) - {"wheel"}, *limits)
    output_of(*download, wheel, *limits, *spec.get("cuda_runtime", {}).get("packages", []))
    (index / wheel.name).unlink()
    shutil.rmtree(pip.parents[1])
    for file in list(index.iterdir()):
        folder = index / re.sub(r"[-_.]+", "-", re.match(r"(.+?)-\d", file.name)[1]).lower()
        folder.mkdir(exist_ok=True)
        file.rename(folder / file.name)


def own_digest():
    here = pathlib.Path(__file__).parent
    files = [here / "prepare.py", here / "official.py", *sorted(here.glob("tree/**/*"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def prepare(fixtures, version, python_version, cuda):
    """Returns the rehearsal's directory. It is made again whenever its plan or this code changes."""
    directory = pathlib.Path(fixtures) / f"{version}-{python_version}-{'cuda' if cuda else 'cpu'}"
    known = directory / "rehearsal.json"

    def plan_for(flags):
        catalog = directory / "catalog.toml"
        return json.loads(output_of(BIN / "wheelfarm", "plan", *flags, "--catalog", catalog, "--json"))

    earlier = json.loads(known.read_text()) if known.exists() else {}
    if earlier.get("made_by") == own_digest() and plan_for(earlier["flags"])["spec"] == earlier["spec"]:
        return directory
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    if numbers(python_version)[0] == 3 and numbers(python_version) < (3, 5):
        raise Unavailable("the index has no NumPy of its time for that Python")
    wheel = official.download(version, python_version, cuda, directory / "official")
    if wheel is None:
        raise Unavailable("there is no official wheel for that Python")
    (directory / "catalog.toml").write_text(catalog_for(version))
    flags, parts = tools_for(fixtures, version)
    gpu_flags, changed = gpus_of(wheel) if cuda else ([], {})
    wheel = official.repacked(wheel, changed)
    isa = "avx" if numbers(version) >= (1, 5, 1) else "none"  # As the official wheels were compiled.
    flags += ["--tf", version, "--python", python_version, "--isa", isa, *gpu_flags]
    plan = plan_for(flags)
    parts["python"] = python_for(fixtures, python_version)
    if cuda and not plan["spec"]["recipe"]["hermetic_cuda"]:
        parts.update(toolkit_for(fixtures, plan["spec"], directory / "cuda"))
    write_tree(directory / "tree", version, wheel)
    fill_index(directory / "index", parts["python"], plan, wheel)
    known.write_text(json.dumps({"flags": flags, "spec": plan["spec"], "parts": parts, "made_by": own_digest()},
                                default=str))
    return directory
