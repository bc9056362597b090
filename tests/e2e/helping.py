"""Holds a build's lease without building, so that a test can send actions of its own to real helpers."""

from harness import last_attempt, wait_until
from protocol import Client
from reapi import ReapiClient


class Lead(Client):
    """Takes a job in the place of the real worker `model`, whose toolchain has that fingerprint."""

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
    for name in helpers:
        farm.cli("admin", "drain", name)
    leads = [Lead(farm, buildstream, helpers[0], fingerprint, *flags) for flags in requests]
    for name in helpers:
        farm.cli("admin", "drain", name, "--undo")
    return leads
