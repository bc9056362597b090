"""Times the answer to a covered request, compares the sample's wheels, and moves a 2 GB wheel over a breaking link.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/wheelhouse.py [--megabytes N] [--comparisons N]
"""

import argparse
import collections
import contextlib
import hashlib
import os
import pathlib
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from flaky_link import FlakyLink  # noqa: E402
from harness import BIN, SAMPLE_CATALOG, Farm, run  # noqa: E402
from real_size import memory_mb  # noqa: E402
from wheels import members_of, write_wheel  # noqa: E402

# gRPC buffers some tens of megabytes. A program that held a wheel would be far past this.
MAX_GROWTH_MB = 150


def milliseconds(farm, *words):
    times = []
    for _ in range(50):
        start = time.perf_counter()
        farm.cli(*words)
        times.append(1000 * (time.perf_counter() - start))
    return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"


def time_covered_request(farm):
    cuda = run(["/usr/local/cuda/bin/nvcc", "--version"]).stdout.split("release ")[1].split(",")[0]
    spec = ["--sample", "--cuda", cuda]
    farm.cli("build", *spec, "--caps", "7.5,8.6")
    assert farm.json("submit", *spec, "--caps", "7.5")["outcome"] == "COVERED"
    print("a covered request:", milliseconds(farm, "submit", *spec, "--caps", "7.5"))
    print("peer: starting the command:", milliseconds(farm, "--version"), flush=True)


def compare(farm, generic, count):
    tuned = farm.json("build", "--sample", "--isa", "avx2,fma")["path"]
    print(farm.cli("compare", generic, tuned).stdout)
    verdicts = {name: collections.Counter(farm.json("compare", generic, other)["verdict"] for _ in range(count))
                for name, other in {"tuned": tuned, "itself": generic}.items()}
    print("generic against:", verdicts, flush=True)
    assert list(verdicts["tuned"]) == ["faster"] and list(verdicts["itself"]) == ["no measurable gain"]


def measured(farm, *words):
    start = time.perf_counter()
    argv = ["/usr/bin/time", "--format=%M", BIN / "wheelfarm", *words]
    result = run(argv, env=farm.environment(), cwd=farm.home)
    peak_mb = int(result.stderr.split()[-1]) / 1024
    print(f"{words[0]}: {time.perf_counter() - start:.0f} s, the command at most {peak_mb:.0f} MB")
    return result.stdout


def transfer(farm, generic, megabytes):
    large = write_wheel(farm.directory / "large.whl",
                        {**members_of(generic), "minitf/padding": os.urandom(megabytes << 20)})
    with contextlib.closing(FlakyLink(farm.grpc, max_bytes=(megabytes << 20) // 3)) as link:
        farm.grpc = link.address
        daemons = {"coordinator": farm.coordinator, "worker": farm.start_worker("beta")}
        before = {role: memory_mb(daemon, "VmRSS") for role, daemon in daemons.items()}
        name = measured(farm, "import", large).splitlines()[0]
        measured(farm, "get", name)
        with open(farm.home / name, "rb") as file:
            assert hashlib.file_digest(file, "sha256").hexdigest() == farm.json("wheels")["wheels"][0]["file"]["sha256"]
        print(f"the link broke {link.breaks} times")
        for role, daemon in daemons.items():
            peak = memory_mb(daemon, "VmHWM")
            print(f"  {role}: {before[role]:.0f} MB before, {peak:.0f} MB at most")
            assert peak - before[role] < MAX_GROWTH_MB
        daemons["worker"].stop()


def main(farm, options):
    worker = farm.start_worker("alpha")
    time_covered_request(farm)
    generic = farm.json("build", "--sample")["path"]
    compare(farm, generic, options.comparisons)
    worker.stop()
    transfer(farm, generic, options.megabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=2100)
    parser.add_argument("--comparisons", type=int, default=5)
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.closing(Farm(pathlib.Path(scratch), catalog=SAMPLE_CATALOG + "disk_mb = 10000")) as started:
            main(started, parser.parse_args())
