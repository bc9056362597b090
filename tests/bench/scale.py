"""Sets the coordinator beside Buildbot, and then measures it as a large farm. It fails if a figure misses its aim.

It needs Debian's buildbot and buildbot-worker, and the build in build/.

usage: bwrap --dev-bind / / --unshare-net /usr/bin/python3 tests/bench/scale.py [--only peer|large] [--finished 100000]
"""

import argparse
import contextlib
import json
import os
import pathlib
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from buildbot_peer import Buildbot

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BIN, Farm, http, wait_until  # noqa: E402
from protocol import Client  # noqa: E402

CLIENTS = 16
misses = []


def report(name, figures, value, aim, at_least):
    is_met = value >= aim if at_least else value <= aim
    print(f"{name:44} {figures:58} {value:7.2f}  (aim: at {'least' if at_least else 'most'} {aim})", flush=True)
    misses.extend([] if is_met else [name])


class LoadedFarm(Farm):
    def __init__(self, directory):
        directory.mkdir()
        super().__init__(directory, config='patchers = "*"\njobs_per_user = 50000')
        self.users = [self.make_token(f"user{number}", "submitter") for number in range(CLIENTS)]
        self.worker_token = (self.state / "worker.token").read_text().strip()
        self.submitted = 0

    def load(self, *words):
        return json.loads(subprocess.run([BIN / "wheelfarm-load", self.grpc, *map(str, words)], check=True,
                                         stdout=subprocess.PIPE).stdout)

    def submit_many(self, count, clients=CLIENTS, seconds=1e6, preflight=False):
        result = self.load("submit", self.submitted, count, seconds, int(preflight), *self.users[:clients])
        self.submitted += result["acknowledged"]
        return result["acknowledged"] / result["seconds"]

    @contextlib.contextmanager
    def workers(self, count, finish):
        argv = [BIN / "wheelfarm-load", self.grpc, "workers", str(count), str(int(finish)), self.worker_token]
        with subprocess.Popen(argv) as process:
            try:
                yield process
                assert process.poll() is None
            finally:
                process.terminate()

    def count(self, state):
        return len(Client(self.grpc).call("Farm/ListJobs", states=[state], page_size=1000).jobs)

    def online(self):
        return sum(worker.online for worker in Client(self.grpc).call("Farm/ListWorkers").workers)

    def cpu_seconds(self):
        fields = pathlib.Path(f"/proc/{self.coordinator.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / 100

    def page_ms(self, path):
        seconds = []
        for _ in range(9):
            start = time.perf_counter()
            assert http(self.url + path)[0] == 200
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds) * 1000

    def peak_mb(self):
        status = pathlib.Path(f"/proc/{self.coordinator.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def own_dispatch(directory):
    with contextlib.closing(LoadedFarm(directory)) as farm:
        return statistics.median(farm.load("dispatch", 0, 22, farm.users[0], farm.worker_token)[2:])


def own_rate(directory, clients):
    with contextlib.closing(LoadedFarm(directory)) as farm:
        rate = farm.submit_many(50000, clients, seconds=2)
        farm.coordinator.kill()
        farm.start_coordinator()
        assert farm.job(str(farm.submitted))["state"] == "WAITING"
        return rate


def beside_buildbot(root, rounds):
    (root / "buildbot").mkdir()
    with Buildbot(root / "buildbot") as buildbot:
        print("Buildbot", buildbot.version())
        pairs = [(own_dispatch(root / f"dispatch{n}"), statistics.median(buildbot.dispatch_seconds(20)))
                 for n in range(rounds)]
        ours, theirs = map(statistics.median, zip(*pairs))
        ratios = [theirs / ours for ours, theirs in pairs]
        report("from submission to a worker, times quicker",
               f"{ours * 1000:.1f} ms, {theirs * 1000:.0f} ms; {min(ratios):.0f} to {max(ratios):.0f}",
               statistics.median(ratios), 10, at_least=True)
        for clients, aim in ((CLIENTS, 25), (1, 0)):
            pairs = [(own_rate(root / f"rate{clients}.{n}", clients), buildbot.submissions_per_second(clients, 2))
                     for n in range(rounds)]
            ours, theirs = map(statistics.median, zip(*pairs))
            ratios = [ours / theirs for ours, theirs in pairs]
            report(f"durable submissions, {clients} at once, times the rate",
                   f"{ours:.0f}/s, {theirs:.0f}/s; {min(ratios):.0f} to {max(ratios):.0f}",
                   statistics.median(ratios), aim, at_least=True)


def fill_with_finished(farm, count):
    """Fills the farm with finished jobs on a disk in memory, which only makes this step quicker."""
    farm.coordinator.stop()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        on_disk, farm.state = farm.state, pathlib.Path(shutil.move(farm.state, memory))
        farm.start_coordinator()
        with farm.workers(12, finish=True):
            while farm.submitted < count:
                farm.submit_many(min(50, count - farm.submitted), clients=4, preflight=True)
                wait_until(lambda: farm.count("WAITING") < 50, "the workers to catch up")
            wait_until(lambda: farm.count("WAITING") + farm.count("RUNNING") == 0, "the jobs to end")
        wait_until(lambda: not farm.json("workers")["workers"][0]["online"], "the workers to go")
        time.sleep(3)  # This lets the last logs be archived.
        farm.coordinator.stop()
        farm.state = pathlib.Path(shutil.move(farm.state, on_disk))
    farm.start_coordinator()


def read_times(farm):
    """Returns median times to read the newest job and a page of 50, for the call alone and for the whole command."""
    times = {f"{name}, the call": statistics.median(seconds)
             for name, seconds in farm.load("read", farm.submitted, 200).items()}
    for name, words in (("status", ["status", farm.submitted]), ("list", ["jobs"])):
        seconds = []
        for _ in range(15):
            start = time.perf_counter()
            farm.cli(*words)
            seconds.append(time.perf_counter() - start)
        times[f"{name}, the command"] = statistics.median(seconds)
    return times


def as_a_large_farm(root, options):
    with (contextlib.closing(LoadedFarm(root / "large")) as large,
          contextlib.closing(LoadedFarm(root / "empty")) as empty):
        empty.submit_many(50)  # The reads need one page of jobs.
        fill_with_finished(large, options.finished)
        with large.workers(options.workers, finish=False) as stand_ins:
            wait_until(lambda: large.online() == options.workers, "the workers to join")
            rate = large.submit_many(options.workers + options.waiting)
            wait_until(lambda: large.count("RUNNING") == min(1000, options.workers), "every worker to have a job")
            time.sleep(15)  # This outlasts a round of long polls and a forecast.
            assert large.job(str(large.submitted))["queue_position"] > options.waiting / 2
            print(f"{large.online()} workers, each with a job; {large.submitted} jobs, the last at {rate:.0f}/s")
            rounds = [(read_times(large), read_times(empty)) for _ in range(options.rounds)]
            for name in rounds[0][0]:
                ours, usual = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
                report(f"{name}, times as slow", f"{ours * 1000:.2f} ms, {usual * 1000:.2f} ms",
                       statistics.median(a[name] / b[name] for a, b in rounds), 2, at_least=False)
            for path in ("/", "/jobs", "/workers", "/metrics"):
                print(f"{path}: {large.page_ms(path):.0f} ms")
            peak_mb = large.peak_mb()
            # A lab's workers try to reconnect on their own machines. Here they would take two thirds of both cores.
            for thread in pathlib.Path(f"/proc/{stand_ins.pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
            seconds = []
            for _ in range(3):
                large.coordinator.kill()
                start = time.perf_counter()
                large.start_coordinator()
                seconds.append(time.perf_counter() - start)
                print(f"ready in {seconds[-1]:.2f} s, with {large.cpu_seconds():.2f} s of CPU")
                wait_until(lambda: time.sleep(1) or large.online() == options.workers, "the workers to come back")
                back = time.perf_counter() - start
                peak_mb = max(peak_mb, large.peak_mb())
            assert all(len(job.attempts) == 1 for job in Client(large.grpc).call(
                "Farm/ListJobs", states=["RUNNING"], page_size=1000).jobs)
            report("ready after a kill, seconds", f"the slowest of 3; every worker was back after {back:.1f} s",
                   max(seconds), 2, at_least=False)
            report("resident at most, MB", "", peak_mb, 300, at_least=False)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=["peer", "large"])
    for name, default in (("rounds", 5), ("workers", 1000), ("waiting", 10000), ("finished", 100000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name:
        if options.only != "large":
            beside_buildbot(pathlib.Path(name), options.rounds)
        if options.only != "peer":
            as_a_large_farm(pathlib.Path(name), options)
    sys.exit(f"missed: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
