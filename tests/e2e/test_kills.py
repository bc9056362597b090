"""Real processes, killed at random under load. WHEELFARM_KILLS and WHEELFARM_SEED make it a campaign."""

import collections
import contextlib
import hashlib
import itertools
import os
import random
import subprocess
import threading
import time

import grpc
import pytest

from harness import clean_environment, http, last_attempt, wait_until, write_program
from helping import await_help, drained
from protocol import Client, FakeWorker, fake_request
from wheels import members_of, native_library, write_wheel

KILLS = int(os.environ.get("WHEELFARM_KILLS", 16))
SEED = int(os.environ.get("WHEELFARM_SEED", 1))


@contextlib.contextmanager
def repeating(*steps):
    """Repeats each step on a thread of its own. Only the errors that a killed coordinator causes are tolerated."""
    stop, errors = threading.Event(), []

    def repeat(step):
        while not stop.is_set():
            try:
                step()
            except grpc.RpcError as error:
                if error.code().name not in ("UNAVAILABLE", "CANCELLED", "UNKNOWN", "ABORTED"):
                    errors.append(error)
                time.sleep(0.05)
            except Exception as error:  # Pytest would only warn of an exception on a thread.
                errors.append(error)
                return

    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not errors


class Load:
    """Real workers build the sample and check imports. Fake ones publish often, so that kills land within that."""

    def __init__(self, farm, sample_wheel):
        self.farm, self.members = farm, members_of(sample_wheel)
        self.client, self.rng, self.numbers = Client(farm.grpc, farm.token), random.Random(SEED), itertools.count()
        self.acknowledged = {}
        self.real = []

    def record(self, response):
        assert self.acknowledged.setdefault(response.job.id, response.job.spec_id) == response.job.spec_id
        return response.job.id

    def submit_for_fake_workers(self):
        # Some requests repeat an earlier one.
        number = max(0, next(self.numbers) - self.rng.choice([0, 0, 0, 1, 5]))
        self.record(self.client.call("Farm/Submit", request=fake_request(number)))
        time.sleep(0.15)

    def submit_for_real_workers(self):
        time.sleep(0.5)
        latest = [self.client.call("Farm/GetJob", job_id=job_id) for job_id in self.real[-6:]]
        if sum(not job.HasField("end_time") for job in latest) >= 2:
            return
        number = next(self.numbers)
        if len(self.real) % 4 == 1:
            request = {"sample": True, "python": "3.11", "bazel_flag": [f"--define=n={number}"]}
            self.real.append(self.record(self.client.call("Farm/Submit", request=request)))
            return
        wheel = write_wheel(self.farm.home / "import.whl", {**self.members, "minitf/number.txt": b"%d" % number})
        blob = self.client.call("Farm/Upload", [{"data": wheel.read_bytes()}])
        self.real.append(self.record(self.client.call("Farm/Import", sha256=blob.sha256)))


def work_step(worker):
    def step():
        if assignment := worker.sync(wait=True):
            worker.succeed(assignment)
    return step


class KillableWorker:
    """A worker that is started again as soon as it is killed, so that a kill can land in its start too."""

    def __init__(self, farm, name, config):
        self.command, self.farm, self.name, self.process = farm.worker_command(name, config), farm, name, None
        self.restart()

    def restart(self):
        self.close()
        with open(self.farm.directory / f"{self.name}.log", "ab") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                            env=clean_environment(self.farm.home))

    def close(self):
        if self.process:
            assert self.process.poll() is None, (self.farm.directory / f"{self.name}.log").read_text()
            self.process.kill()
            self.process.wait()


def all_pages(client, method, field, **request):
    items, token = [], ""
    while True:
        page = client.call(method, page_size=1000, page_token=token, **request)
        items += getattr(page, field)
        if not (token := page.next_page_token):
            return items


def test_no_acknowledged_job_is_lost_and_no_wheel_published_twice(make_farm, fast_venv, sample_wheel):
    farm = make_farm(config="lease_seconds = 8\nmost_faults = 200")
    load, rng, killed = Load(farm, sample_wheel), random.Random(SEED), collections.Counter()
    with contextlib.ExitStack() as stack:
        victims = [stack.enter_context(contextlib.closing(KillableWorker(farm, name, fast_venv)))
                   for name in ("alpha", "beta")]
        stack.enter_context(repeating(*(work_step(FakeWorker(farm, f"fake-{n}")) for n in range(2))))
        wait_until(lambda: len(farm.json("workers")["workers"]) == 4, "the farm to know its workers")
        with repeating(load.submit_for_fake_workers, load.submit_for_real_workers):
            for number in range(KILLS):
                wait_until(lambda: len(load.acknowledged) > 2 * number + 1, "the load to go on")
                time.sleep(rng.expovariate(1 / 1.5))
                victim = rng.choice([None, None, None, *victims])
                killed[victim.name if victim else "coordinator"] += 1
                if victim:
                    victim.restart()
                else:
                    assert farm.coordinator.process.poll() is None, farm.coordinator.log.read_text()
                    farm.coordinator.kill()
                    farm.start_coordinator()
        wait_until(lambda: not farm.json("jobs", "--state", "waiting,running")["jobs"], "every job to end")

    reader = Client(farm.grpc)
    jobs = {job.id: job for job in all_pages(reader, "Farm/ListJobs", "jobs")}
    assert {job_id: jobs[job_id].spec_id for job_id in load.acknowledged} == load.acknowledged
    assert [job.failure for job in jobs.values() if not job.HasField("wheel")] == []
    wheels = all_pages(reader, "Farm/ListWheels", "wheels", all=True)
    assert sorted(wheel.spec_id for wheel in wheels) == sorted({job.spec_id for job in jobs.values()})
    for wheel in wheels:
        status, data = http(f"http://{farm.http}/variants/{wheel.variant}/files/{wheel.filename}")
        assert (status, hashlib.sha256(data).hexdigest()) == (200, wheel.file.sha256)
    for job in jobs.values():
        if job.spec.toolchain == "fake":
            log = b"".join(chunk.data for chunk in reader.call("Farm/ReadLog", job_id=job.id))
            assert log.decode() == job.attempts[-1].id
    # A file whose row a kill prevented is an orphan, which does no harm and goes at the next gc.
    problems = collections.Counter(problem["kind"] for problem in farm.json("admin", "fsck")["problems"])
    assert set(problems) <= {"orphaned"}
    lost = sum(len(jobs[job_id].attempts) - 1 for job_id in load.real)
    assert len(killed) == 3 and load.real and len(wheels) > KILLS
    print(f"seed {SEED}: killed {dict(killed)}; {len(load.acknowledged)} jobs acknowledged, {len(load.real)} of them "
          f"for real workers, which lost {lost} attempts; {len(wheels)} wheels; fsck found {dict(problems)}")


@pytest.mark.slow
def test_a_build_has_the_same_bytes_however_its_helpers_and_the_coordinator_are_killed(farm, fast_venv, sample_wheel):
    # These compiles add nothing to the library, and last long enough for the kills to land in them.
    slow = write_program(farm.directory / "tools/bin/gcc",
                         '#!/bin/sh\ncase "$*" in *_op.cc* | *idle_*.cc*) sleep 1 ;; esac\nexec /usr/bin/gcc "$@"\n')
    for number in range(4 * KILLS):
        farm.append(f"tensorflow/core/idle_{number}.cc", "")
    farm.append("tensorflow/core/BUILD", 'cc_library(name = "idle", srcs = glob(["idle_*.cc"]), linkstatic = True)\n'
                'generate(name = "after", srcs = [":idle"], out = "after.py", cmd = "touch $1")')
    farm.add_to_package('generate(name = "after", srcs = ["//tensorflow/core:after"], out = "after.py", cmd = ":>$1")',
                        ":after")
    config, rng = fast_venv + f'gcc = "{slow}"', random.Random(SEED)
    farm.start_worker("lead", "cores = 1\n" + config)
    with contextlib.ExitStack() as stack:
        helpers = [stack.enter_context(contextlib.closing(KillableWorker(farm, name, config))) for name in "ab"]
        wait_until(lambda: len(farm.json("workers")["workers"]) == 3, "the helpers")
        with drained(farm, "a", "b"):
            job_id = farm.submit()
        await_help(farm, job_id, 1)
        kills = 0
        while (job := farm.job(job_id))["state"] == "RUNNING" and "kept_wheel" not in job:
            kills += 1
            if victim := rng.choice([None, *helpers]):
                victim.restart()
            else:
                farm.coordinator.kill()
                farm.start_coordinator()
            time.sleep(rng.expovariate(1 / 2))
        job = farm.finish(job_id)
    assert (job["state"], len(job["attempts"])) == ("SUCCEEDED", 1), farm.log(job_id)
    assert native_library(farm.json("get", job["wheel"]["id"])["path"]) == native_library(sample_wheel)
    assert kills >= 3
    print(f"seed {SEED}: {kills} kills; helpers ran {last_attempt(job)['progress']['actions_helped']} actions")
