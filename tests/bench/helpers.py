"""Measures what helpers gain and cost, each beside its baseline. It needs the fixtures of tests/run.sh --all.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/helpers.py compiles|graph|overhead|memory [--count N]
"""

import argparse
import contextlib
import os
import pathlib
import re
import shutil
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
import harness  # noqa: E402
from harness import Farm, last_attempt, run, write_program  # noqa: E402
from helping import drained, start_leads  # noqa: E402
from reapi import ReapiClient, buildbox, digest  # noqa: E402
from wheels import native_library  # noqa: E402

FIXTURES = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", pathlib.Path.home() / ".cache/wheelfarm-tests"))
LIBRARY = """
package(default_visibility = ["//visibility:public"])
cc_library(name = "headers", hdrs = glob(["include/**"]), includes = ["include"])
cc_library(name = "more", srcs = glob(["more_*.cc"]), deps = [":headers"], copts = ["-std=c++17", "-w"])
filegroup(name = "objects", srcs = [":more"], output_group = "compilation_outputs")
"""
KERNEL = """#include "tensorflow/core/framework/op_kernel.h"
struct Copy{0} : tensorflow::OpKernel {{
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* context) override {{ context->set_output(0, context->input({0})); }}
}};
REGISTER_KERNEL_BUILDER(Name("Copy{0}").Device(tensorflow::DEVICE_CPU), Copy{0});
"""
SLEEPING_COMPILER = """#!/bin/sh
case " $* " in *"/more_"*) ;; *) exec /usr/bin/gcc "$@" ;; esac
while [ $# -gt 0 ]; do
  case $1 in -MF) depends=$2 ;; -o) object=$2 ;; esac
  shift
done
echo "$object:" >"$depends"
echo "$object" >"$object"
exec sleep {seconds}
"""


def add_compiles(farm, sources):
    """Makes the wheel depend on compiling these sources, each with all the headers under more/include."""
    (farm.tree / "more/include").mkdir(parents=True, exist_ok=True)
    farm.append("more/BUILD", LIBRARY)
    for number, text in enumerate(sources):
        farm.append(f"more/more_{number}.cc", text)
    farm.add_to_package('filegroup(name = "all_objects", srcs = ["//more:objects"])\n'
                        'genrule(name = "sums", srcs = [":all_objects"], outs = ["sums.py"], '
                        'cmd = "find -L $(BINDIR)/more -name \'*.o\' | sort | xargs cat | cksum > $@")', ":sums")


def cold_build(farm, lead, others, *request):
    """Returns the seconds of the build step on an empty cache, and the job."""
    for earlier in farm.json("jobs")["jobs"]:
        farm.cli("admin", "purge", earlier["id"])
    with drained(farm, *others):
        job_id = farm.submit("--force", *request)
    run([harness.BIN / "wheelfarm", "logs", job_id, "--follow"], env=farm.environment(), timeout=None)
    job = farm.job(job_id)
    assert (job["state"], last_attempt(job)["worker_name"]) == ("SUCCEEDED", lead), job["failure"]
    starts = {step["name"]: int(step["start_ms"]) for step in last_attempt(job)["progress"]["steps"]}
    return (starts["package"] - starts["build"]) / 1000, job


def compiles(farm, options):
    [include] = FIXTURES.glob("official-tensorflow/lib/*/site-packages/tensorflow/include")
    shutil.copytree(include, farm.tree / "more/include", ignore=shutil.ignore_patterns("BUILD*", "* *"))
    add_compiles(farm, map(KERNEL.format, range(options.count or 30)))
    first, second = sorted(os.sched_getaffinity(0))[:2]
    farm.start_worker("lead", under=["taskset", "-c", first])
    alone, job = cold_build(farm, "lead", [])
    farm.start_worker("helper", under=["taskset", "-c", second])
    helped, other = cold_build(farm, "lead", ["helper"])
    files = [farm.json("get", each["wheel"]["id"])["path"] for each in (job, other)]
    assert len({(native_library(file), run(["unzip", "-p", file, "minitf/sums.py"]).stdout) for file in files}) == 1
    headers = sum(path.is_file() for path in include.rglob("*"))
    print(f"{headers} headers: one worker {alone:.0f} s, two {helped:.0f} s, {alone / helped:.2f} times as fast; "
          f"{last_attempt(other)['profile']['helpers']}")


def graph(farm, options):
    count, names = options.count or 20_000, [f"helper{number}" for number in range(16)]
    add_compiles(farm, [""] * count)
    for number in range(options.inputs):
        write_program(farm.tree / f"more/include/{number % 20}/{number % 150}/{number}.h", f"// {number}\n")
    compiler = write_program(farm.directory / "tools/gcc", SLEEPING_COMPILER.format(seconds=options.seconds))
    for name in ["lead", *names]:
        farm.start_worker(name, f'cores = 1\n[[toolchain]]\nname = "host"\ngcc = "{compiler}"\n'
                                f'bazel = "{FIXTURES}/bazel-6.5.0/bin/bazel"')
    seconds, job = cold_build(farm, "lead", names, "--tf", "2.17")
    ideal = count * options.seconds / 17
    print(f"{count} actions of {options.seconds} s on 17 slots: {seconds:.0f} s; ideal {ideal:.0f} s, "
          f"{100 * ideal / seconds:.0f}% of the ideal speed-up; "
          f"helpers ran {last_attempt(job)['progress']['actions_helped']}; "
          f"the coordinator used {1000 * cpu_seconds(farm.coordinator.process) / count:.1f} ms of CPU for each action")


def cpu_seconds(process):
    """Returns the CPU time of a process and of all its descendants, living or ended."""
    def ticks(pid):
        fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        lists = pathlib.Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for path in lists for child in path.read_text().split()]
        return sum(map(int, fields[11:15])) + sum(map(ticks, children))
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A descendant has just ended.
            return ticks(process.pid) / os.sysconf("SC_CLK_TCK")
        assert process.poll() is None


def similar_actions(client, count):
    """Uploads actions that share 5,000 headers in 520 directories, and each have one source of their own."""
    directory = client.message("Directory")

    def parent(children):
        return client.put(directory(directories=[{"name": key, "digest": children[key]} for key in sorted(children)]))

    def leaf(names):
        names = sorted(names)
        client.put(*(name.encode() for name in names))
        return client.put(directory(files=[{"name": name, "digest": digest(name.encode())} for name in names]))

    headers = parent({f"a{a}": parent({f"b{b}": leaf(f"{a}_{b}_{c}.h" for c in range(10)) for b in range(25)})
                      for a in range(20)})
    return [client.action(f"cp src/{number}.cc out/{number}.o", outputs=[f"out/{number}.o"], do_not_cache=True,
                          root=parent({"include": headers, "src": leaf([f"{number}.cc"])}))
            for number in range(count + 1)]


def time_actions(name, client, processes, count):
    first, *rest = similar_actions(client, count)
    durations, before = [], None
    for action in [first, *rest]:
        start = time.perf_counter()
        response = client.execute(action)
        durations.append(time.perf_counter() - start)
        assert (response.status.code, len(response.result.output_files)) == (0, 1), response
        before = before or sum(map(cpu_seconds, processes))
    print(f"{name:14} first action {durations[0]:.2f} s; "
          f"each later one {1000 * statistics.median(durations[1:]):.1f} ms, "
          f"with {1000 * (sum(map(cpu_seconds, processes)) - before) / count:.1f} ms of CPU")


def overhead(farm, options):
    helper = farm.start_worker("helper", "cores = 1")
    [lead] = start_leads(farm, FIXTURES / "buildstream", ["helper"], [])
    time_actions("Wheelfarm", lead.reapi, [farm.coordinator.process, helper.process], options.count or 100)
    with buildbox(FIXTURES / "buildstream", farm.directory / "casd", pathlib.Path("/")) as (address, server):
        client = ReapiClient(FIXTURES / "buildstream", address, None)
        time_actions("buildbox-casd", client, [server], options.count or 100)


def memory(farm, options):
    def resident_mb():
        status = pathlib.Path(f"/proc/{farm.coordinator.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10

    farm.start_worker("helper")
    leads = start_leads(farm, FIXTURES / "buildstream", ["helper"], [], ["--bazel-flag=--define=a=1"])
    before, count = resident_mb(), options.count or 2000
    streams = [leads[n % 2].reapi.start("Execute", action_digest=leads[n % 2].reapi.action(f"sleep 600 # {n}"))
               for n in range(count)]
    assert not any(next(stream).done for stream in streams)
    print(f"the coordinator's peak: {before} MB before, {resident_mb()} MB with {count} actions in flight")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=["compiles", "graph", "overhead", "memory"])
    parser.add_argument("--count", type=int, help="how many actions")
    parser.add_argument("--inputs", type=int, default=3000, help="for graph, the headers of each action")
    parser.add_argument("--seconds", type=float, default=2, help="for graph, how long each action sleeps")
    given = parser.parse_args()
    catalog = harness.SAMPLE_CATALOG + "disk_mb = 5000\n"
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.closing(Farm(pathlib.Path(scratch), "lease_seconds = 3600", catalog)) as started:
            globals()[given.benchmark](started, given)
