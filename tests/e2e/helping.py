"""Arranges which worker leads a build and which ones help."""

import contextlib

from harness import last_attempt, wait_until
from protocol import Client
from reapi import ReapiClient


@contextlib.contextmanager
def drained(farm, *names):
    """Keeps these workers from the jobs that are submitted during the block."""
    for name in names:
        farm.cli("admin", "drain", name)
    yield
    for name in names:
        farm.cli("admin", "drain", name, "--undo")


def await_help(farm, job_id, count):
    def has_been_helped():
        job = farm.job(job_id)
        assert job["state"] == "RUNNING", farm.log(job_id)
        return int(last_attempt(job).get("progress", {}).get("actions_helped", 0)) >= count
    wait_until(has_been_helped, "helpers to run actions")


class Lead(Client):
    """Holds a job in the place of the real worker `model`, and builds nothing, so that a test can send any action."""

    def __init__(self, farm, buildstream, model, fingerprint, *flags):
        self.name = f"lead{len(farm.json('jobs')['jobs'])}"
        super().__init__(farm.grpc, (farm.state / "worker.token").read_text().strip(), self.name)
        [self.worker] = [each for each in Client(farm.grpc).call("Farm/ListWorkers").workers if each.name == model]
        self.worker.name, self.worker.helps = self.name, False
        self.job_id = farm.submit(*flags)
        self.attempt_id = wait_until(self.sync, "the job")[0].attempt_id
        cache = self.call("Workers/OpenCache", attempt_id=self.attempt_id, toolchain_fingerprint=fingerprint)
        self.reapi = ReapiClient(buildstream, farm.grpc, cache.authorization.removeprefix("Bearer "))

    def sync(self):
        return self.call("Workers/Sync", worker=self.worker, run_id="run").assignments


def fingerprint_of(farm):
    """Returns the fingerprint of the toolchain that the sample gets, from a job that fails early."""
    farm.configure_with("exit 1")
    return last_attempt(farm.finish(farm.submit()))["toolchain_fingerprint"]


def start_leads(farm, buildstream, helpers, *requests):
    """Returns a Lead for each request. The real workers named in `helpers` get none of those jobs."""
    fingerprint = fingerprint_of(farm)
    with drained(farm, *helpers):
        return [Lead(farm, buildstream, helpers[0], fingerprint, *flags) for flags in requests]
