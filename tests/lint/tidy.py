"""Runs clang-tidy on every tracked C++ file, skipping folders that passed before with the same contents and headers.

Most of its time goes to the libraries' headers, so it reads several folders as one file. If that file does not compile,
the folders with errors are checked again alone, since the cause may be only that two folders use one private name.

usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import collections
import concurrent.futures
import dataclasses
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
MAX_BATCH_LINES = 7000


@dataclasses.dataclass(frozen=True)
class Unit:
    """Sources that compile as one file."""
    sources: tuple
    flags: tuple

    @functools.cached_property
    def text(self):
        return "".join(source.read_text() for source in self.sources)


def output_of(*argv):
    return subprocess.run(argv, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def project_flags(build):
    """Returns the unit tests' flags, which can compile any folder, without gcc's precompiled header and warnings."""
    entry = next(entry for entry in json.loads((build / "compile_commands.json").read_text())
                 if "WHEELFARM_TEST_DATA" in entry["command"])
    words = shlex.split(entry["command"])
    kept = [word for word in words if word.startswith(("-D", "-std", "-Wall", "-Wextra", "-Wno-missing"))]
    return (*kept, f"-I{ROOT}", *("-isystem" + path for flag, path in zip(words, words[1:]) if flag == "-isystem"))


def find_units(build):
    fixtures = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", pathlib.Path.home() / ".cache/wheelfarm-tests"))
    tensorflow = next(fixtures.glob("official-tensorflow/lib/*/site-packages/tensorflow/include"), None)
    units = []
    folders = collections.defaultdict(list)
    for source in (ROOT / name for name in output_of("git", "ls-files", "*.cc").splitlines()):
        if SAMPLE in source.parents:
            units.append(Unit((source,), ("-std=c++17", f"-I{SAMPLE}", "-isystem" + sysconfig.get_path("include"))))
        elif source.parent != CUSTOM_OP:
            folders[source.parent].append(source)
        elif tensorflow:
            units.append(Unit((source,), ("-std=c++17", f"-isystem{tensorflow}")))
        else:
            print("clang-tidy: the custom op is skipped until tests/run.sh --all has fetched TensorFlow's headers")
    flags = project_flags(build)
    return [Unit(tuple(sources), flags) for sources in folders.values()] + units


def cache_key(unit, build, salt):
    """Covers the project's own headers, generated ones too. `salt` stands for the system's."""
    texts = {source: source.read_text() for source in unit.sources}
    waiting = list(texts.values())
    while waiting:
        for name in re.findall(r'^#include "(.+)"', waiting.pop(), re.MULTILINE):
            for header in (base / name for base in (ROOT, build / "proto", SAMPLE)):
                if header not in texts and header.exists():
                    texts[header] = header.read_text()
                    waiting.append(texts[header])
    return hashlib.sha256("\n".join([salt, *unit.flags, *texts.values()]).replace(str(ROOT), "").encode()).hexdigest()


def run_tidy(batch):
    """Returns the findings with their real paths, and the units that they are in."""
    origins = [(unit, source, number + 1) for unit in batch for source in unit.sources
               for number in range(source.read_text().count("\n"))]
    with tempfile.TemporaryDirectory() as directory:
        joined = pathlib.Path(directory, "joined.cc")
        joined.write_text("".join(unit.text for unit in batch))
        result = subprocess.run(["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", joined, "--",
                                 *batch[0].flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode == 0:
        return "", set()
    places = re.findall(r"^(\S+):(\d+):\d+: error", result.stdout, re.MULTILINE)
    is_located = places and all(path == str(joined) for path, _ in places)
    findings = re.sub(re.escape(str(joined)) + r":(\d+)", lambda line: "%s:%d" % origins[int(line[1]) - 1][1:],
                      result.stdout or f"clang-tidy crashed on {batch[0].sources[0]}\n")
    return findings, {origins[int(line) - 1][0] for _, line in places} if is_located else set(batch)


def check(batch):
    """Returns the findings, and the units that failed."""
    findings, failed = run_tidy(batch)
    if len(batch) == 1 or "[clang-diagnostic-error]" not in findings:
        return findings, failed
    print("clang-tidy: checking some folders again alone, because of", re.search(".*diagnostic-error.", findings)[0])
    others = [unit for unit in batch if unit not in failed]
    results = [check([unit]) for unit in failed] + ([check(others)] if others else [])
    return "".join(findings for findings, _ in results), set().union(*(failed for _, failed in results))


def can_join(batch, unit):
    text = "".join(each.text for each in [*batch, unit])
    tops = {each.sources[0].relative_to(ROOT).parts[0] for each in (batch[0], unit)}
    return (batch[0].flags == unit.flags and len(tops) == 1 and text.count("\n") <= MAX_BATCH_LINES and
            text.count("\nint main(") <= 1)


def batches_of(units):
    batches = []
    for unit in units:
        batch = next((batch for batch in batches if can_join(batch, unit)), None)
        if batch:
            batch.append(unit)
        else:
            batches.append([unit])
    # The largest start first, so that the cores finish together.
    return sorted(batches, key=lambda batch: -sum(len(unit.text) for unit in batch))


def main(build, cache):
    cache.mkdir(parents=True, exist_ok=True)
    salt = output_of("dpkg-query", "--show", "clang-tidy", "*-dev") + (ROOT / ".clang-tidy").read_text()
    passed = {unit: cache / cache_key(unit, build, salt) for unit in find_units(build)}
    batches = batches_of([unit for unit, marker in passed.items() if not marker.exists()])
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for batch, (findings, failed) in zip(batches, pool.map(check, batches)):
            print(findings, end="", flush=True)
            failures += len(failed)
            for unit in set(batch) - failed:
                passed[unit].touch()
    print(f"clang-tidy: {len(passed)} folders checked, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(sys.argv[2])))
