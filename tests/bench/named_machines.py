"""Times a machine's index and the table of machines on a large lab. It fails if a figure misses its aim.

A simulated worker publishes the wheels. Each machine's profile is drawn at random, so few are alike.

usage: bwrap --dev-bind / / --unshare-net /usr/bin/python3 tests/bench/named_machines.py [--machines N] [--wheels N]
"""

import argparse
import contextlib
import itertools
import pathlib
import random
import statistics
import sys
import tempfile
import time
from http.client import HTTPConnection

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import Farm, wait_until  # noqa: E402
from protocol import ALL_ORIGINS, Client, FakeWorker  # noqa: E402
from real_size import memory_mb  # noqa: E402

RELEASES = [f"2.{minor}" for minor in range(13, 23)]
PYTHONS = ["3.10", "3.11"]
CPUS = ["core2", "westmere", "sandybridge", "haswell", "skylake-avx512"]
GPUS = ["5.0", "5.2", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0"]


def publish(farm, client, count):
    worker = FakeWorker(farm, "simulated", origins=ALL_ORIGINS)
    features = client.call("Farm/Plan", request={"tf": "2.22", "isa": CPUS[-1]}).spec.isa
    worker.description["machine"] = {"cores": 64, "memory_mb": 10**6, "free_disk_mb": 10**7, "cpu_features": features}
    worker.sync()
    wheel = None
    requests = itertools.product(itertools.combinations(GPUS, 2), CPUS, PYTHONS, RELEASES)
    for caps, isa, python, release in itertools.islice(requests, count):
        job = client.call("Farm/Submit", request={"tf": release, "python": python, "isa": isa, "caps": " ".join(caps)})
        assignment = wait_until(worker.sync, "the job")
        spec = assignment.spec
        worker.succeed(assignment, requirements={
            "python": python, "isa": spec.isa, "cuda": spec.cuda, "glibc": "2.28",
            "gpu_code": [{"containers": 100, "targets": ["sm_" + each.replace(".", "") for each in caps]}]})
        wheel = wheel or client.call("Farm/GetJob", job_id=job.job.id).wheel
    return wheel


def add_machines(client, count):
    choose = random.Random(1).choice
    for number in range(count):
        client.call("Farm/AddMachine", name=f"node{number}", profile={
            "cpu_features": [choose(CPUS)], "python": choose(PYTHONS), "glibc": choose(["2.28", "2.31", "2.35"]),
            "gpus": [{"capability": choose(GPUS)}], "gpu_driver": choose(["560.35.03", "570.86.15"])})


def timer(farm):
    connection = HTTPConnection(farm.http)

    def milliseconds(path):
        start = time.perf_counter()
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        return 1000 * (time.perf_counter() - start)
    return milliseconds


def main(farm, options):
    client = Client(farm.grpc, farm.token)
    wheel = publish(farm, client, options.wheels)
    add_machines(client, options.machines)
    client.call("Farm/AddOrder", name="all", releases=["latest", "2.14-2.22"])
    farm.restart()
    get = timer(farm)
    print(f"the table, at once after a restart: {get('/api/v1/coverage'):.0f} ms")
    pages = [f"/machines/node{number}/simple/tensorflow/" for number in range(options.machines)]
    print(f"each machine's first index page: median {statistics.median(map(get, pages)):.2f} ms")
    time.sleep(20)  # This lets the orders be looked through.
    variant = f"/variants/{wheel.variant}/simple/tensorflow/"
    own, usual = map(statistics.median, zip(*((get(page), get(variant)) for page in pages * 4)))
    print(f"a machine's index page: {own:.2f} ms; a variant's: {usual:.2f} ms; ratio {own / usual:.2f}")
    tables = {path: max(get(path) for _ in range(5)) for path in ("/api/v1/coverage", "/machines")}
    print("the table, the slowest of five:", {path: f"{each:.0f} ms" for path, each in tables.items()})
    print(f"the coordinator's peak: {memory_mb(farm.coordinator, 'VmHWM'):.0f} MB")
    assert own <= 2 * usual and max(tables.values()) < 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--machines", type=int, default=500)
    parser.add_argument("--wheels", type=int, default=5000)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        with contextlib.closing(Farm(pathlib.Path(scratch))) as started:
            main(started, parser.parse_args())
