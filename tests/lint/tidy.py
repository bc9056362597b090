"""Runs clang-tidy on every tracked C++ file, skipping those that passed before with the same contents and headers.

Most of its time goes to the libraries' headers, so neighbours are joined into one file. Any that it then complains of
is checked again alone, since the complaint may be only that two of them use one name.

usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import collections
import concurrent.futures
import functools
import hashlib
import json
import os
import pathlib
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "deploy/sample"
CUSTOM_OP = ROOT / "tests/e2e/custom_op"
MOST_JOINED = 12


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
    fixtures = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", pathlib.Path.home() / ".cache/wheelfarm-tests"))
    for headers in fixtures.glob("official-tensorflow/lib/*/site-packages/tensorflow/include"):
        flags.update(dict.fromkeys(CUSTOM_OP.glob("*.cc"), ["-std=c++17", f"-isystem{headers}"]))
    return flags


@functools.cache
def digest_of(path):
    return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()


def key_of(source, flags, salt):
    headers = shlex.split(output_of("g++", "-M", *flags, source).replace("\\\n", " "))[1:]
    inputs = [salt, *(flag.replace(str(ROOT), "") for flag in flags), *map(digest_of, headers)]
    return hashlib.sha256("\n".join(inputs).encode()).hexdigest()


def complaint_about(path, flags):
    result = subprocess.run(["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", path, "--", *flags],
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return (result.stdout or f"clang-tidy crashed on {path}") if result.returncode else ""


def suspects_among(sources, flags):
    texts = [source.read_text() for source in sources]
    with tempfile.TemporaryDirectory() as directory:
        joined = pathlib.Path(directory, "joined.cc")
        joined.write_text("".join(texts))
        complaint = complaint_about(joined, flags)
    if not complaint:
        return set()
    owners = [source for source, text in zip(sources, texts) for _ in range(text.count("\n"))]
    lines = re.findall(r"joined\.cc:(\d+):\d+: error", complaint)
    return {owners[int(line) - 1] for line in lines} or set(sources)


def check(sources, flags):
    """Returns each source's complaint, which is empty if it passed."""
    if len(sources) <= 2:
        return {source: complaint_about(source, flags) for source in sources}
    suspects = suspects_among(sources, flags)
    if not suspects:
        return dict.fromkeys(sources, "")
    others = [source for source in sources if source not in suspects]
    return {source: complaint_about(source, flags) for source in suspects} | check(others, flags)


def batches_of(sources, flags):
    alike = collections.defaultdict(list)
    for source in sources:
        alike[tuple(flags[source])].append(source)
    return [group[start:start + MOST_JOINED] for group in alike.values() for start in range(0, len(group), MOST_JOINED)]


def main(build, cache):
    cache.mkdir(parents=True, exist_ok=True)
    flags = flags_by_source(build)
    sources = [ROOT / name for name in output_of("git", "ls-files", "*.cc").splitlines()]
    if not any(source in flags for source in CUSTOM_OP.glob("*.cc")):
        print("clang-tidy: the custom op is passed over until tests/run.sh --all has fetched TensorFlow's headers")
        sources = [source for source in sources if source.parent != CUSTOM_OP]
    salt = output_of("clang-tidy", "--version").splitlines()[0] + (ROOT / ".clang-tidy").read_text()
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = dict(zip(sources, pool.map(lambda source: cache / key_of(source, flags[source], salt), sources)))
        batches = batches_of([source for source in sources if not passed[source].exists()], flags)
        for complaints in pool.map(lambda batch: check(batch, flags[batch[0]]), batches):
            for source, complaint in complaints.items():
                print(complaint, end="", flush=True)
                failures += bool(complaint)
                if not complaint:
                    passed[source].touch()
    print(f"clang-tidy: {len(sources)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(sys.argv[2])))
