"""Runs clang-tidy on every tracked C++ file, skipping those that passed before with the same contents and headers.

usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import concurrent.futures
import functools
import hashlib
import json
import os
import pathlib
import shlex
import subprocess
import sys
import sysconfig

ROOT = pathlib.Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "tests/minitf"


def output_of(*argv):
    return subprocess.run(argv, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def flags_by_source(build):
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # This leaves out gcc's precompiled header, which clang cannot read and which would hide a missing include.
        kept = [word for word in words if word.startswith(("-D", "-I", "-std", "-W")) and word != "-Winvalid-pch"]
        kept += ["-isystem" + words[place + 1] for place, word in enumerate(words) if word == "-isystem"]
        flags[pathlib.Path(entry["file"])] = kept
    for source in SAMPLE.glob("tensorflow/**/*.cc"):
        flags[source] = ["-std=c++17", f"-I{SAMPLE}", "-isystem" + sysconfig.get_path("include")]
    return flags


@functools.cache
def digest_of(path):
    return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()


def check(source, flags, cache, salt):
    headers = shlex.split(output_of("g++", "-M", *flags, source).replace("\\\n", " "))[1:]
    inputs = [salt, *(flag.replace(str(ROOT), "") for flag in flags), *map(digest_of, headers)]
    passed = cache / hashlib.sha256("\n".join(inputs).encode()).hexdigest()
    if passed.exists():
        return ""
    result = subprocess.run(["clang-tidy", "--quiet", source, "--", *flags], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        return result.stdout or f"clang-tidy crashed on {source}"
    passed.touch()
    return ""


def main(build, cache):
    cache.mkdir(parents=True, exist_ok=True)
    flags = flags_by_source(build)
    sources = [ROOT / name for name in output_of("git", "ls-files", "*.cc").splitlines()]
    salt = output_of("clang-tidy", "--version").splitlines()[0] + (ROOT / ".clang-tidy").read_text()
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for complaint in pool.map(lambda source: check(source, flags[source], cache, salt), sources):
            print(complaint, end="", flush=True)
            failures += bool(complaint)
    print(f"clang-tidy: {len(sources)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(sys.argv[2])))
