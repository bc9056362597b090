"""Times a build on the farm beside the same commands by hand, cold and fully cached. It needs the build in build/.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/builds.py [--compiles N] [--rounds N] [--long]
"""

import argparse
import contextlib
import os
import pathlib
import shutil
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import PYTHON, Farm, action_counts, clean_environment, run  # noqa: E402

SOURCE = "#include <string>\nstd::string Name{0}() {{ return std::to_string({0}); }}\n"
LONG_SOURCE = '#include <regex>\nbool Match{0}(const char* text) {{ return regex_match(text, std::regex("{0}")); }}\n'


def scale_up(farm, compiles, source):
    for number in range(compiles):
        farm.append(f"tensorflow/core/more_{number}.cc", source.format(number))
    farm.edit("tensorflow/core/BUILD", "    ] + [op", '    ] + glob(["more_*.cc"]) + [op')


def on_the_farm(farm, worker):
    """Times a job from its submission until the wheel is packaged, which is when its checks begin."""
    start = time.perf_counter()
    job_id = farm.submit("--force")
    checking = farm.directory / worker / f"attempts/job-{job_id}.1"
    while not (any(checking.glob("input/*.whl")) or (checking / "failed-step").exists()):
        time.sleep(0.02)
    seconds = time.perf_counter() - start
    job = farm.finish(job_id)
    assert job["state"] == "SUCCEEDED", job["failure"]
    return seconds, job


def by_hand(farm, flags):
    """Times the plan's configure, build and package steps, in a new copy of the tree with a new output base."""
    plan = farm.json("plan", "--sample")
    with tempfile.TemporaryDirectory(dir=farm.directory) as name:
        home = pathlib.Path(name)
        words = {"<python>": PYTHON, "<gcc>": "/usr/bin/gcc", "--jobs=<jobs>": f"--jobs={len(os.sched_getaffinity(0))}",
                 "/out": str(home / "out")}
        variables = {key: words.get(value, value) for key, value in plan["environment"].items()}
        environment = clean_environment(home, **variables)
        steps = {step["name"]: step["argv"] for step in reversed(plan["steps"])}
        build = [word for word in steps["build"] if not word.startswith(("--remote", "--repository", "--profile"))]
        start = time.perf_counter()
        tree = shutil.copytree(farm.tree, home / "tree")
        for argv in (steps["configure"], build + flags, steps["package"]):
            run([words.get(word, word) for word in argv], cwd=tree, env=environment)
        seconds = time.perf_counter() - start
        run(["bazel", "shutdown"], cwd=tree, env=environment)
        return seconds


def report(name, ours, theirs):
    ratios = [a / b for a, b in zip(ours, theirs)]
    print(f"{name:32} farm {statistics.median(ours):6.2f} s   by hand {statistics.median(theirs):6.2f} s   "
          f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def main(farm, options):
    scale_up(farm, options.compiles, LONG_SOURCE if options.long else SOURCE)
    disk_cache = [f"--disk_cache={farm.directory}/disk-cache"]
    first = farm.start_worker("first")
    # This separates what Bazel's own client for a remote cache costs from what the farm adds to that.
    remote_cache = [f"--remote_header=Authorization=Bearer {farm.token}", f"--remote_cache={farm.url}/cache/own-0"]
    rounds = []
    for number in reversed(range(options.rounds)):
        for earlier in farm.json("jobs")["jobs"]:
            farm.cli("admin", "purge", earlier["id"])
        seconds, job = on_the_farm(farm, "first")
        assert action_counts(job)[0] == 0
        rounds.append((seconds, by_hand(farm, []),
                       by_hand(farm, [*remote_cache, f"--remote_cache={farm.url}/cache/own-{number}"])))
    ours, alone, remote = zip(*rounds)
    report("cold", ours, alone)
    report("cold, by hand with remote cache", ours, remote)
    if options.long:
        return

    by_hand(farm, disk_cache)
    first.stop()
    farm.start_worker("second")
    rounds = []
    for _ in range(1 + 3 * options.rounds):
        seconds, job = on_the_farm(farm, "second")
        assert action_counts(job)[1] == 0
        rounds.append((seconds, by_hand(farm, disk_cache), by_hand(farm, remote_cache)))
    ours, local, remote = zip(*rounds)
    report("cached, a worker's first job", ours[:1], local[:1])
    report("cached, its later jobs", ours[1:], local[1:])
    report("cached, by hand with remote cache", ours[1:], remote[1:])
    print({step["name"]: step["start_ms"] for step in job["attempts"][0]["progress"]["steps"]})

    # With a possible helper on the farm, Bazel reaches the cache over gRPC.
    farm.start_worker("first", "memory_mb = 1000")
    pairs = [(on_the_farm(farm, "second")[0], by_hand(farm, disk_cache)) for _ in range(3 * options.rounds)]
    report("cached, beside an idle worker", *zip(*pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compiles", type=int, default=450, help="how many files to add to the sample")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long", action="store_true", help="add files that take seconds to compile; only cold builds")
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Farm(pathlib.Path(scratch))) as started:
        main(started, parser.parse_args())
