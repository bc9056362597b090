"""Workers that are away or briefly broken, and clocks that stop or jump."""

import os
import pathlib
import shutil
import signal
import time

import pytest

from harness import one_line, skip_or_fail, wait_until, write_program
from protocol import Client, FakeWorker, fake_request

FAKETIME = pathlib.Path("/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1")
TICKING = "until [ -e /out/go ]; do echo tick; sleep 1; done; exit 7"


def test_a_job_waits_through_a_restart_for_the_one_worker_that_can_take_it(make_farm):
    farm = make_farm(config="toolchain_wait_seconds = 2\nlease_seconds = 4")
    farm.start_worker("alpha")
    special, client = FakeWorker(farm, "special"), Client(farm.grpc, farm.token)
    special.sync()
    special.call("Workers/Sync", worker=special.description, run_id="run", leaving=True)
    client.call("Farm/Submit", request=fake_request(1))
    farm.coordinator.kill()
    farm.start_coordinator()
    # A toolchain that nobody has is refused once the farm has heard from its workers again.
    wait_until(lambda: Client(farm.grpc).call("Farm/Plan", request={"sample": True, "toolchain": "other"}).verdict ==
               "refuse", "the end of the grace period for workers to reconnect")

    online = {worker["name"]: worker["online"] for worker in farm.json("workers")["workers"]}
    assert online == {"alpha": True, "special": False}
    second = farm.submit("--python", "3.9", "--toolchain", "fake")
    for job in (farm.job(1), farm.job(second)):
        assert "every worker that can take it is absent (special)" in job["waiting_reason"] and not job["blocked"]
    special.succeed(special.call("Workers/Sync", worker=special.description, run_id="again").assignments[0])
    assert farm.job(1)["state"] == "SUCCEEDED"


def test_a_killed_worker_and_its_job_are_shown_as_absent(make_farm):
    farm = make_farm(config="lease_seconds = 4")
    farm.configure_with("echo started; sleep 1000")
    worker = farm.start_worker("alpha")
    job_id = farm.submit()
    wait_until(lambda: "started" in farm.log(job_id), "the build")
    worker.kill()
    wait_until(lambda: farm.job(job_id)["worker_absent"], "the job to say so")
    assert "its worker alpha is absent" in farm.cli("status", job_id).stdout
    assert "with job 1" in farm.cli("workers").stdout

    farm.start_worker("alpha", state=farm.directory / "new state")
    wait_until(lambda: len(farm.job(job_id)["attempts"]) == 2, "the job to move")
    assert [worker["online"] for worker in farm.json("workers")["workers"]] == [True]


def test_a_plan_a_dry_run_and_a_batch_agree_on_what_the_workers_cannot_build(farm):
    FakeWorker(farm, "alpha").sync()
    (farm.home / "matrix.toml").write_text('sample = true\npython = "3.9"\ntoolchain = ["fake", "other"]\n')
    for flags in (["--dry-run"], []):
        assert [cell["verdict"] for cell in farm.json("submit", "-f", "matrix.toml", *flags)["cells"]] == [
            "accept", "refuse"]
    assert "no toolchain is named 'other'" in farm.cli("plan", "--sample", "--toolchain", "other", expect=3).stdout
    assert "no toolchain is named 'other'" in one_line(farm.cli("submit", "--sample", "--toolchain", "other", expect=3))


def test_a_worker_recovers_when_its_sandbox_starts_again(farm, tmp_path):
    broken = tmp_path / "broken"
    write_program(tmp_path / "bin/bwrap",
                  f'#!/bin/sh\n[ ! -e {broken} ] || exit 1\nexec {shutil.which("bwrap")} "$@"\n')
    farm.configure_with("exit 7")
    farm.start_worker("alpha", PATH=f"{tmp_path}/bin:/usr/bin:/bin")
    broken.touch()
    job_id = farm.submit()
    wait_until(lambda: farm.json("workers")["workers"][0]["toolchains"] == [], "the worker to lose its toolchain")
    broken.unlink()
    assert "exited with 7" in farm.finish(job_id)["failure"]


def descendants(pid):
    children = [int(child) for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children")
                for child in path.read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


def test_a_build_goes_on_after_the_whole_machine_was_suspended(make_farm):
    farm = make_farm(config="lease_seconds = 4")
    farm.configure_with("echo started; while [ ! -e /out/go ]; do echo working; sleep 0.2; done; exit 7")
    alpha = farm.start_worker("alpha", "silence_seconds = 5")
    job_id = farm.submit()
    wait_until(lambda: "started" in farm.log(job_id), "the build")
    beta = farm.start_worker("beta")
    frozen = [farm.coordinator.process.pid, beta.process.pid, *descendants(alpha.process.pid)[:4]]
    for number, pause in ((signal.SIGSTOP, 8), (signal.SIGCONT, 2)):
        for pid in frozen:
            os.kill(pid, number)
        time.sleep(pause)
    farm.resume(job_id)
    [attempt] = farm.finish(job_id)["attempts"]
    assert "exited with 7" in attempt["failure"]


@pytest.mark.parametrize("step", ["+2d", "-2d"])
def test_a_build_goes_on_when_the_clocks_are_set(make_farm, tmp_path, step):
    if not FAKETIME.exists():
        skip_or_fail("libfaketime")
    offset = tmp_path / "offset"
    offset.write_text("+0")
    variables = {"LD_PRELOAD": str(FAKETIME), "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_CACHE_DURATION": "1",
                 "FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1"}
    farm = make_farm(variables=variables)
    farm.configure_with(TICKING)
    farm.start_worker("alpha", **variables)
    job_id = farm.submit()
    wait_until(lambda: "tick\n" in farm.log(job_id), "the build")
    offset.write_text(step)
    ticks = farm.log(job_id).count("tick\n")
    wait_until(lambda: farm.log(job_id).count("tick\n") >= ticks + 4, "the build to go on by the new clock")
    farm.resume(job_id)
    [attempt] = farm.finish(job_id)["attempts"]
    assert "exited with 7" in attempt["failure"]
    assert attempt["end_time"][:10] != attempt["start_time"][:10], "the clock did jump"
