"""A campaign at TensorFlow's size: many actions and one large output through the relay, cold and then cached.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/real_size.py [--actions N] [--megabytes N]
"""

import argparse
import contextlib
import pathlib
import re
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import SAMPLE_CATALOG, Farm, action_counts  # noqa: E402
from wheels import members_of  # noqa: E402

RULES = """
GROUPS = range({actions} // 100)
[generate(name = "t%d_%d" % (g, i), out = "t/%d/%d" % (g, i), cmd = "echo %d > $1" % (100 * g + i))
 for g in GROUPS for i in range(100)]
[generate(name = "g%d" % g, srcs = ["t%d_%d" % (g, i) for i in range(100)], out = "g/%d" % g,
          cmd = 'to=$1; shift; cat "$@" > $to') for g in GROUPS]
generate(name = "large", out = "large.bin", cmd = "head -c {megabytes}M /dev/urandom > $1")
generate(name = "summary", srcs = ["large"] + ["g%d" % g for g in GROUPS], out = "summary.py",
         cmd = 'to=$1; echo "# $(cksum < $2)" > $to; shift 2; cat "$@" >> $to')
"""
# A daemon whose memory followed the actions or the output would be far past this.
MAX_GROWTH_MB = 50


def memory_mb(daemon, field):
    status = pathlib.Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def build(farm, name):
    daemons = {"coordinator": farm.coordinator, "worker": farm.start_worker(name)}
    before = {role: memory_mb(daemon, "VmRSS") for role, daemon in daemons.items()}
    start = time.perf_counter()
    job_id = farm.submit("--force")
    while "end_time" not in (job := farm.job(job_id)):
        time.sleep(2)
    assert job["state"] == "SUCCEEDED", job["failure"]
    cached, ran = action_counts(job)
    print(f"{name}: {time.perf_counter() - start:.0f} s, {cached} actions from the cache and {ran} run", flush=True)
    for role, daemon in daemons.items():
        peak = memory_mb(daemon, "VmHWM")
        print(f"  {role}: {before[role]:.0f} MB before, {peak:.0f} MB at most", flush=True)
        assert peak - before[role] < MAX_GROWTH_MB
    daemons["worker"].stop()
    return ran, members_of(farm.json("get", job["wheel"]["id"])["path"])["minitf/summary.py"]


def main(farm, options):
    farm.add_to_package(RULES.format(**vars(options)), ":summary")
    ran, cold = build(farm, "cold")
    assert ran > options.actions
    assert build(farm, "cached") == (0, cold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--actions", type=int, default=30_000)
    parser.add_argument("--megabytes", type=int, default=2048)
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.closing(Farm(pathlib.Path(scratch), catalog=SAMPLE_CATALOG + "disk_mb = 10000")) as started:
            main(started, parser.parse_args())
