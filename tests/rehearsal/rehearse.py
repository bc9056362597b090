#!/usr/bin/python3 -B
"""Rehearses releases of TensorFlow: every step of the farm but the compile, on the official wheels.

With no arguments it rehearses every series, with its oldest and its newest Python, with and without CUDA.
"""

import argparse
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib

HERE = pathlib.Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "e2e"))
from prepare import ROOT, Unavailable, prepare  # noqa: E402


def releases():
    """The Pythons of each series' latest release."""
    pythons = {}
    for release in tomllib.loads((ROOT / "common/catalog/data/tensorflow.toml").read_text())["release"]:
        like = [version for version in pythons if version.startswith(release.get("like", "") + ".")]
        pythons[release["latest"]] = release.get("python") or pythons[like[0]]
    return pythons


def first_available(fixtures, version, pythons, cuda):
    for python in pythons:
        try:
            return python, prepare(fixtures, version, python, cuda)
        except Unavailable as reason:
            if python == pythons[-1] or "Python" not in str(reason):
                raise


def perform_offline(rehearsal, log):
    with tempfile.TemporaryDirectory() as scratch, open(log, "w") as output:
        offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        return subprocess.run([*offline, sys.executable, "-B", HERE / "perform.py", rehearsal, scratch], stdout=output,
                              stderr=output, env={**os.environ, "PYTHONPATH": str(HERE.parent / "e2e")}).returncode == 0


def rehearse(options, version, pythons, cuda):
    """Returns the Python that was used, and the result."""
    log = options.fixtures / f"{version}-{pythons[0]}-{'cuda' if cuda else 'cpu'}.log"
    try:
        python, rehearsal = first_available(options.fixtures, version, pythons, cuda)
    except Unavailable as reason:
        return pythons[0], f"not run: {reason}"
    except AssertionError as error:
        log.write_text(str(error))
        return pythons[0], f"FAILED: see {log}"
    if options.fetch_only:
        return python, "fetched"
    if not perform_offline(rehearsal, log):
        return python, f"FAILED: see {log}"
    if not options.keep:
        shutil.rmtree(rehearsal)
    return python, "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="SERIES[:PYTHON[:cpu|cuda]]", help="PYTHON may be oldest or newest")
    parser.add_argument("--fixtures", type=pathlib.Path,
                        default=pathlib.Path.home() / ".cache/wheelfarm-tests/rehearsals")
    parser.add_argument("--fetch-only", action="store_true")
    parser.add_argument("--keep", action="store_true", help="keep the downloads of one that passes: up to 4 GB each")
    options = parser.parse_args()
    options.fixtures.mkdir(parents=True, exist_ok=True)
    known = {version.rpartition(".")[0]: (version, pythons) for version, pythons in releases().items()}
    failed = False
    for case in options.cases or known:
        series, python, kind = (case.split(":") + ["", ""])[:3]
        if series not in known:
            parser.error(f"the catalog has no series {series}")
        version, pythons = known[series]
        ends = {"oldest": pythons, "newest": pythons[::-1]}
        for candidates in [ends.get(python, [python])] if python else ends.values():
            for each in [kind] if kind else ["cpu", "cuda"]:
                start = time.monotonic()
                used, result = rehearse(options, version, candidates, each == "cuda")
                print(f"{version:8} {used:5} {each:5} {time.monotonic() - start:4.0f} s  {result}", flush=True)
                failed |= result.startswith("FAILED")
    sys.exit(failed)


if __name__ == "__main__":
    main()
