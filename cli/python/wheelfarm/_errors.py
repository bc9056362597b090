"""The client's exceptions. The text of each is the farm's own message."""

from __future__ import annotations

from ._results import Job


class FarmError(Exception):
    """The base of all the client's exceptions."""


class InvalidRequest(FarmError):
    """A value cannot be understood, or names something that the farm does not have."""


class Refused(FarmError):
    """The request is understood, and cannot work."""


class Unavailable(FarmError):
    """The farm cannot be reached, or does not accept the token for this call."""


class JobFailed(FarmError):
    """The job failed or was cancelled. `job` has its diagnosis."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message, job)
        self.job = job

    def __str__(self) -> str:
        return str(self.args[0])
