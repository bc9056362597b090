"""Broken links, full disks, draining and upgrades, while jobs are running."""

import contextlib
import hashlib
import os
import pathlib
import sqlite3
import subprocess

import pytest

from harness import BIN, Daemon, clean_environment, one_line, processes_mentioning, run, wait_until
from protocol import Client, FakeWorker, fake_request

# This script prints numbered lines until the test opens the gate.
COUNT_UNTIL_OPEN = 'n=0; until [ -e /gate/open ]; do n=$((n + 1)); echo "line $n"; sleep 0.1; done\n'


def attempts_of(farm, job_id):
    return [(attempt["worker_name"], attempt["state"]) for attempt in farm.job(job_id)["attempts"]]


def assert_no_gap_or_repeat(log):
    numbers = [int(line.split()[1]) for line in log.splitlines() if line.startswith("line ")]
    assert numbers and numbers == list(range(1, len(numbers) + 1))


def wait_for_first_lines_and_cache(farm):
    wait_until(lambda: "line 5\n" in farm.log("1"), "the build to start")
    wait_until(lambda: farm.job("1")["attempts"][0]["toolchain_fingerprint"], "the cache to be opened")


class Gate:
    """Pauses a worker's builds in configure until it is opened."""

    def __init__(self, farm, name):
        self.path = farm.directory / f"{name}-gate"
        self.path.mkdir()
        self.mounts = f'mounts = ["{self.path}"]\n'
        self.config = f'[[toolchain]]\nname = "host"\n{self.mounts}'

    @staticmethod
    def install(farm):
        first, rest = (farm.tree / "configure").read_text().split("\n", 1)
        wait = COUNT_UNTIL_OPEN.replace("/gate/open", f"{farm.directory}/*-gate/open")
        (farm.tree / "configure").write_text(f"{first}\n{wait}{rest}")

    def open(self):
        (self.path / "open").touch()

    def close(self):
        (self.path / "open").unlink()


class OtherHost:
    """A network namespace, on a link that can be made to drop every packet in silence."""

    NEAR, FAR = "10.77.0.1", "10.77.0.2"

    def __init__(self):
        self.holder = subprocess.Popen(["unshare", "--net", "sleep", "3600"])
        namespace = f"/proc/{self.holder.pid}/ns/net"
        wait_until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "the namespace")
        self.enter = ["nsenter", f"--net={namespace}"]
        run(["ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", self.holder.pid])
        self.ends = [([], "near", self.NEAR, self.FAR), (self.enter, "far", self.FAR, self.NEAR)]
        for prefix, device, own, _ in self.ends:
            run([*prefix, "ip", "address", "add", f"{own}/24", "dev", device])
            run([*prefix, "ip", "link", "set", device, "up"])

    def cut(self):
        for prefix, device, _, peer in self.ends:
            run([*prefix, "ip", "neighbour", "replace", peer, "lladdr", "02:00:00:00:00:01", "dev", device])

    def restore(self):
        for prefix, device, _, peer in self.ends:
            run([*prefix, "ip", "neighbour", "delete", peer, "dev", device])

    def close(self):
        run(["ip", "link", "delete", "near"])
        self.holder.kill()
        self.holder.wait()


@pytest.fixture
def other_host(as_root):
    with contextlib.closing(OtherHost()) as host:
        yield host


@pytest.fixture
def partitioned(other_host, fast_venv, make_farm):
    """Returns a farm whose worker "far" is building job 1, and has just been cut off."""
    farm = make_farm(config="lease_seconds = 10", tls=True, host=other_host.NEAR)
    Gate.install(farm)
    gate = Gate(farm, "far")
    argv = [*other_host.enter, *farm.worker_command("far", fast_venv + gate.mounts)]
    farm.daemons.append(Daemon(argv, farm.directory / "far.log", clean_environment(farm.home)))
    farm.submit()
    wait_for_first_lines_and_cache(farm)
    other_host.cut()
    gate.open()
    return farm


def wait_for_wheel_on(farm, name):
    wait_until(lambda: any((farm.directory / name).glob("attempts/*/input/*.whl")), "the wheel to be built")


def test_a_build_behind_a_broken_link_goes_on_and_delivers_everything_as_one_attempt(other_host, partitioned):
    farm = partitioned
    wait_for_wheel_on(farm, "far")
    wait_until(lambda: "cannot reach" in (farm.directory / "far.log").read_text(), "the connection to be given up")
    assert not farm.json("workers")["workers"][0]["online"] and "wheelfarm: build:" not in farm.log("1")
    other_host.restore()

    assert farm.finish("1")["state"] == "SUCCEEDED"
    assert attempts_of(farm, "1") == [("far", "SUCCEEDED")]
    assert_no_gap_or_repeat(farm.log("1"))
    assert "were delivered and 0 dropped" in farm.log("1")
    assert "TLS failed" not in (farm.directory / "far.log").read_text()


def failed_connections():
    """Returns how many attempts to connect have failed in this shard's network namespace."""
    names, values = (line.split() for line in pathlib.Path("/proc/net/snmp").read_text().splitlines()
                     if line.startswith("Tcp:"))
    return int(values[names.index("AttemptFails")])


def test_a_worker_reconnects_to_a_coordinator_with_tls(make_farm):
    farm = make_farm(tls=True)
    worker = farm.start_worker("alpha")
    farm.coordinator.kill()
    wait_until(lambda: "cannot reach" in worker.log.read_text(), "the worker to notice")
    before = failed_connections()
    wait_until(lambda: failed_connections() >= before + 2, "the worker to be refused, and to try again")
    farm.start_coordinator()
    wait_until(lambda: any(each["online"] for each in farm.json("workers")["workers"]), "the worker to be back")


@pytest.mark.slow
def test_a_worker_that_comes_back_late_publishes_nothing(other_host, partitioned):
    farm = partitioned
    gate = Gate(farm, "near")
    farm.start_worker("near", gate.config)
    wait_for_wheel_on(farm, "far")
    wait_until(lambda: attempts_of(farm, "1") == [("far", "LOST"), ("near", "RUNNING")], "the job to move")
    first_log = farm.log("1", "--attempt", "1")
    other_host.restore()

    wait_until(lambda: not any((farm.directory / "far/attempts").iterdir()), "the late worker to clear up")
    assert farm.json("wheels", "--all")["wheels"] == [] and "kept_wheel" not in farm.job("1")
    assert farm.log("1", "--attempt", "1") == first_log
    gate.open()
    assert farm.finish("1")["state"] == "SUCCEEDED"
    assert len(farm.json("wheels", "--all")["wheels"]) == 1


def test_a_full_disk_on_the_coordinator_is_a_clear_error_and_heals(small_disk, fast_venv, make_farm):
    set_full = small_disk("coordinator", 200)
    farm = make_farm()
    Gate.install(farm)
    gate = Gate(farm, "alpha")
    farm.start_worker("alpha", fast_venv + gate.mounts)
    farm.submit()
    revoked = farm.make_token("ann", "submitter")
    wait_for_first_lines_and_cache(farm)

    set_full(True)
    gate.open()
    for words in (["submit", "--sample", "--isa", "sse3"], ["submit", "--tf", "2.15"], ["cancel", "1"]):
        assert "free some" in one_line(farm.cli(*words, expect=1))
    farm.cli("admin", "revoke", "ann", expect=1)
    farm.cli("jobs", expect=4, WHEELFARM_TOKEN=revoked)
    wait_for_wheel_on(farm, "alpha")
    assert [job["state"] for job in farm.json("jobs")["jobs"]] == ["RUNNING"]
    set_full(False)

    assert farm.finish("1")["state"] == "SUCCEEDED"
    assert attempts_of(farm, "1") == [("alpha", "SUCCEEDED")]
    assert_no_gap_or_repeat(farm.log("1"))
    assert farm.json("admin", "fsck")["problems"] == []


def test_uploads_leave_space_for_the_database_and_a_start_on_a_full_disk_damages_nothing(small_disk, make_farm):
    set_full = small_disk("coordinator", 60)
    farm = make_farm()
    farm.submit()
    admin = Client(farm.grpc, farm.token)
    outcomes = [admin.outcome("Farm/Upload", [{"data": os.urandom(1 << 20)}]) for _ in range(60)]
    assert outcomes[0] == "OK" and outcomes[-1].startswith("RESOURCE_EXHAUSTED: the coordinator's disk is full")
    farm.cli("cancel", "1")
    farm.coordinator.stop()
    set_full(True)
    assert "free some" in one_line(run(farm.coordinator_command(), 1))
    set_full(False)
    farm.start_coordinator()
    assert farm.job("1")["state"] == "CANCELLED"


def test_a_worker_with_a_full_disk_gets_no_job_until_there_is_space(small_disk, farm):
    set_full = small_disk("alpha", 50)
    farm.start_worker("alpha")
    set_full(True)
    farm.configure_with("echo there was room; exit 1")
    farm.submit()
    wait_until(lambda: "free disk is 0 MB" in farm.job("1")["waiting_reason"], "the reason")
    run(["mount", "-o", "remount,size=3000m", farm.directory / "alpha"])
    assert "there was room" in farm.finish("1")["failure"]


def test_a_drain_stops_waiting_when_a_temporary_worker_leaves_with_its_job(farm):
    worker = FakeWorker(farm, "rented")
    worker.description["temporary"] = True
    worker.sync()
    farm.submit("--python", "3.9", "--toolchain", "fake")
    wait_until(worker.sync, "the job")
    drain = farm.start_cli("admin", "drain", "rented", "--wait")
    assert "waiting" in drain.stderr.readline()

    worker.call("Workers/Sync", worker=worker.description, run_id="run", leaving=True)

    wait_until(lambda: drain.poll() is not None, "the drain to end")
    assert drain.returncode == 0 and attempts_of(farm, "1") == [("rented", "HANDED_BACK")]


def test_a_drained_worker_finishes_through_an_upgrade_of_the_coordinator_and_takes_no_more(farm, fake_bazel):
    Gate.install(farm)
    gate = Gate(farm, "alpha")
    farm.start_worker("alpha", fake_bazel + gate.mounts)
    farm.submit("--preflight")
    farm.submit("--preflight", "--isa", "sse3")
    wait_until(lambda: "line 1\n" in farm.log("1"), "the build to start")
    drain = farm.start_cli("admin", "drain", "alpha", "--wait", "--reason", "new disks")
    assert "waiting" in drain.stderr.readline()

    farm.coordinator.stop()
    farm.start_coordinator()
    gate.open()

    assert drain.communicate()[0] == "alpha is idle, and drained: new disks\n"
    assert attempts_of(farm, "1") == [("alpha", "SUCCEEDED")]
    assert_no_gap_or_repeat(farm.log("1"))
    assert "drained or set aside (alpha)" in farm.job("2")["waiting_reason"]
    gate.close()
    farm.cli("admin", "drain", "alpha", "--undo")
    assert "left" in farm.cli("status", "2").stdout


def test_a_restarted_worker_cleans_up_what_it_left(farm):
    farm.configure_with(f"mkdir -p left/over; chmod a-w left; sleep 1000 && echo {farm.directory}")
    worker = farm.start_worker("alpha")
    farm.submit()
    wait_until(lambda: any(farm.directory.glob("alpha/attempts/job-1.1/**/over")), "the build to start")
    worker.kill()
    wait_until(lambda: not processes_mentioning(farm.directory / "alpha"), "the sandbox to die with its worker")
    farm.start_worker("alpha")
    assert not (farm.directory / "alpha/attempts/job-1.1").exists()
    assert farm.job("1")["attempts"][0]["failure"] == "the worker restarted"


def test_a_worker_that_fails_what_another_builds_is_quarantined_with_the_reason(farm):
    admin, bad, good = Client(farm.grpc, farm.token), FakeWorker(farm, "bad"), FakeWorker(farm, "good")
    for number in range(3):
        admin.call("Farm/Submit", request=fake_request(number))
        attempt_id = bad.sync().attempt_id
        good.sync()
        bad.call("Workers/FinishAttempt", attempt_id=attempt_id, state="FAILED", failure="gcc: internal compiler error",
                 diagnosis={"cause": "compiler-crash", "retry": "elsewhere"})
        good.succeed(good.sync())
    assert ("and set aside: it failed jobs 1, 2 and 3, which others then built; the last: gcc: internal compiler error"
            in farm.cli("workers").stdout)


def test_a_state_from_a_newer_version_is_untouched_even_with_a_log_left_by_a_kill(farm):
    farm.submit()
    with contextlib.closing(sqlite3.connect(farm.state / "farm.db")) as database:
        database.execute("PRAGMA user_version = 999")
    farm.coordinator.kill()

    def digests():
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in farm.state.rglob("*")
                if path.is_file() and path.name != "farm.db-shm"}  # SQLite rebuilds that index at each start.

    before = digests()
    assert farm.state / "farm.db-wal" in before
    assert "newer coordinator" in one_line(run([BIN / "wheelfarm-coordinator", "--state", farm.state], 3))
    assert digests() == before
