"""What the shared cache keeps when the coordinator or a worker dies, and what it gives up when its disk is low."""

import hashlib
import os
import pathlib
import re
import shutil
import time

import pytest
from harness import Daemon, action_counts, clean_environment, free_port, http, wait_until

# This is twice as long as the relay waits for the cache.
OUTAGE_SECONDS = 20
SPOOL_SUMMARY = re.compile(r"uploads held for the shared cache: (\d+), of which (\d+) were delivered and (\d+) dropped")
# The actions between the two gates, which the test opens, have outputs both smaller and larger than the relay's buffer.
GATED_ACTIONS = """
GATE = "touch /out/at-NAME; until [ -e /out/open-NAME ]; do sleep 0.1; done; touch $1"
generate(name = "first", out = "first.txt", cmd = GATE.replace("NAME", "first"))
[generate(
    name = "between_%d" % n,
    srcs = [":first"],
    out = "between_%d.txt" % n,
    cmd = "head -c %dK /dev/urandom > $1" % (n * n),
) for n in range(30)]
generate(
    name = "last",
    srcs = [":between_%d" % n for n in range(30)],
    out = "last.txt",
    cmd = GATE.replace("NAME", "last") + "; test ! -e /out/fail",
)
"""
# Each action ends by leaving a mark, before Bazel knows that it has ended, and prints the same mark.
# A cached action prints what it did when it ran.
MARKING_ACTIONS = """
[generate(
    name = "many_%d" % n,
    out = "many_%d.txt" % n,
    cmd = "sleep 0.02; mark=mark-%d-$RANDOM$RANDOM; echo $mark | tee $1; : > /out/$mark" % n,
) for n in range(400)]
"""


def attempt_directory(farm, worker, job_id):
    return farm.directory / f"{worker}/attempts/job-{job_id}.1"


def attempts_of(job):
    return [(attempt["worker_name"], attempt["state"]) for attempt in job["attempts"]]


def spool_counts(farm, job_id):
    """Returns how many uploads were spooled, delivered and dropped."""
    return tuple(map(int, SPOOL_SUMMARY.search(farm.log(job_id)).groups()))


def build_with_open_gates(farm, worker):
    job_id = farm.submit("--force")
    output = attempt_directory(farm, worker, job_id) / "build/out"
    wait_until(output.exists, "the sandbox")
    for gate in ("first", "last"):
        (output / f"open-{gate}").touch()
    return farm.finish(job_id)


class Outage:
    """A build on alpha that has gone from its first gate to its last with the coordinator dead."""

    def __init__(self, farm, config="", worker=None, worker_state=None):
        farm.add_to_package(GATED_ACTIONS, ":last")
        self.farm, self.config = farm, config
        self.worker = worker or farm.start_worker("alpha", config)
        self.job_id = farm.submit()
        self.directory = (worker_state or farm.directory / "alpha") / f"attempts/job-{self.job_id}.1"
        self.output = self.directory / "build/out"
        self.spool = self.directory / "held-uploads"
        wait_until((self.output / "at-first").exists, "the first gate")
        farm.coordinator.kill()
        self.start = time.monotonic()
        (self.output / "open-first").touch()
        wait_until((self.output / "at-last").exists, "the last gate")
        assert len(os.listdir(self.spool)) >= 60

    def end_build(self, logged):
        (self.output / "open-last").touch()
        wait_until(lambda: logged in (self.directory / "log").read_text(), "the build to end")

    def end(self):
        time.sleep(max(0, self.start + OUTAGE_SECONDS - time.monotonic()))
        self.farm.start_coordinator()

    def check_delivery(self, state):
        """Returns the counts of actions in a rebuild on another worker."""
        assert attempts_of(self.farm.finish(self.job_id)) == [("alpha", state)]
        spooled, delivered, dropped = spool_counts(self.farm, self.job_id)
        assert spooled >= 60 and (delivered, dropped) == (spooled, 0)
        assert not self.spool.exists()
        self.worker.stop()
        self.farm.start_worker("beta", self.config)
        rebuilt = build_with_open_gates(self.farm, "beta")
        assert attempts_of(rebuilt) == [("beta", "SUCCEEDED")]
        return action_counts(rebuilt)


def test_uploads_of_a_long_outage_are_delivered_while_the_build_goes_on(farm, fast_venv):
    outage = Outage(farm, fast_venv)
    outage.end()
    wait_until(lambda: not os.listdir(outage.spool), "the delivery")
    (outage.output / "open-last").touch()
    assert outage.check_delivery("SUCCEEDED") == (sum(action_counts(farm.job(outage.job_id))), 0)


@pytest.mark.slow
def test_uploads_outlive_a_build_that_ends_during_the_outage(farm):
    outage = Outage(farm)
    outage.end_build("wheelfarm: upload:")
    outage.end()
    assert outage.check_delivery("SUCCEEDED") == (sum(action_counts(farm.job(outage.job_id))), 0)


@pytest.mark.slow
def test_uploads_outlive_a_build_that_fails_during_the_outage(farm):
    outage = Outage(farm)
    (outage.output / "fail").touch()
    outage.end_build("uploads still to deliver")
    outage.end()
    cached, _ = outage.check_delivery("FAILED")
    assert cached >= 31 and "last.txt" in farm.job(outage.job_id)["failure"]
    assert cached >= action_counts(farm.job(outage.job_id))[1] - 1


@pytest.mark.slow
def test_a_worker_that_waits_to_deliver_still_stops(farm):
    outage = Outage(farm)
    (outage.output / "fail").touch()
    outage.end_build("uploads still to deliver")
    outage.worker.stop()
    assert not outage.spool.exists()


@pytest.mark.slow
def test_uploads_for_a_cache_that_stays_down_are_dropped_and_cost_no_wheel(make_farm):
    farm = make_farm(config=f'external_cache = "http://127.0.0.1:{free_port()}/"')
    farm.start_worker("alpha")
    assert attempts_of(farm.finish(farm.submit())) == [("alpha", "SUCCEEDED")]
    spooled, delivered, dropped = spool_counts(farm, "1")
    assert spooled > 30 and (delivered, dropped) == (0, spooled)


@pytest.mark.slow
def test_a_killed_workers_finished_actions_come_from_the_cache(make_farm):
    farm = make_farm(config="lease_seconds = 8")
    farm.add_to_package(MARKING_ACTIONS, *(f":many_{n}" for n in range(400)))
    alpha = farm.start_worker("alpha")
    job_id = farm.submit()
    output = attempt_directory(farm, "alpha", job_id) / "build/out"
    wait_until(lambda: len(list(output.glob("mark-*"))) >= 200, "half of the actions")
    alpha.kill()
    farm.start_worker("beta")

    assert attempts_of(farm.finish(job_id)) == [("alpha", "LOST"), ("beta", "SUCCEEDED")]
    finished = {path.name for path in output.glob("mark-*")}
    printed = set(re.findall(r"^mark-\d+-\d+$", farm.log(job_id, "--attempt", "2"), re.MULTILINE))
    print(f"{len(finished & printed)} of {len(finished)} finished actions came from the cache")
    assert len(printed) == 400 and 200 <= len(finished) < 400
    assert len(finished & printed) >= 0.95 * len(finished)


@pytest.mark.slow
def test_spooled_uploads_are_dropped_when_the_workers_disk_runs_low(farm):
    small = farm.directory / "alpha"
    small.mkdir()
    argv = ["unshare", "-r", "--mount", "sh", "-c", f'mount -t tmpfs -o size=2g x {small} && exec "$@"', "sh",
            *farm.worker_command("alpha")]
    farm.daemons.append(Daemon(argv, farm.directory / "alpha.log", clean_environment(farm.home)))
    inside = pathlib.Path(f"/proc/{farm.daemons[-1].process.pid}/root{small}")
    outage = Outage(farm, worker=farm.daemons[-1], worker_state=inside)
    with open(inside / "ballast", "wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(inside).free - (900 << 20))
    wait_until(lambda: not os.listdir(outage.spool), "the uploads to be dropped")
    outage.end_build("wheelfarm: upload:")
    farm.start_coordinator()
    assert attempts_of(farm.finish(outage.job_id)) == [("alpha", "SUCCEEDED")]
    spooled, delivered, dropped = spool_counts(farm, outage.job_id)
    assert spooled >= 60 and (delivered, dropped) == (0, spooled)


def move_coordinator_to_tmpfs(farm, megabytes):
    """Restarts the coordinator on a small disk, and returns the path of its state from outside its namespace."""
    argv = farm.coordinator.process.args
    farm.coordinator.stop()
    state = farm.state
    script = f'cp -a {state} {state}.old && mount -t tmpfs -o size={megabytes}m x {state} && cp -aT {state}.old {state}'
    farm.coordinator = Daemon(["unshare", "-r", "--mount", "sh", "-c", script + ' && exec "$@"', "sh", *argv],
                              farm.directory / "coordinator.log", clean_environment(farm.home))
    farm.daemons.append(farm.coordinator)
    _, _, farm.grpc, _, farm.http = farm.coordinator.ready.split()
    return pathlib.Path(f"/proc/{farm.coordinator.process.pid}/root{state}")


@pytest.mark.slow
def test_a_cache_larger_than_its_disk_leaves_space_for_the_rest(farm):
    state = move_coordinator_to_tmpfs(farm, 100)

    def free_mb():
        return shutil.disk_usage(state).free / (1 << 20)

    def put(megabytes):
        body = os.urandom(megabytes << 20)
        url = f"http://{farm.http}/cache/mine/cas/{hashlib.sha256(body).hexdigest()}"
        return http(url, "PUT", body, farm.token)[0], url

    stored = [put(1) for _ in range(150)]
    assert {status for status, _ in stored} == {200} and 31 < free_mb() < 35
    assert [http(url, token=farm.token)[0] for _, url in (stored[0], stored[-1])] == [404, 200]

    farm.start_worker("alpha")
    farm.cli("build", "--sample")

    with open(state / "ballast", "wb", buffering=0) as ballast:
        for _ in range(3):
            ballast.write(bytes(8 << 20))
            wait_until(lambda: free_mb() >= 32, "the cache to yield")

        def is_refused_as_the_rest_grows():
            ballast.write(bytes(max(0, int(free_mb()) - 3) << 20))
            return put(1)[0] == 507

        wait_until(is_refused_as_the_rest_grows, "a refusal")

    (state / "ballast").unlink()
    wait_until(lambda: put(1)[0] == 200, "the cache to grow back")
