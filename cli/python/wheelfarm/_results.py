"""What the client returns. `raw` has the whole message, with the fields of the farm's .proto files."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, Literal

Message = Dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """The farm's verdict on a request. With "refuse", `nearest_flags` give the nearest request that can work."""

    verdict: Literal["accept", "warn", "refuse"]
    conflicts: list[str]
    warnings: list[str]
    flags: str
    nearest_flags: str
    raw: Message = field(repr=False)

    @classmethod
    def _from(cls, plan: Message) -> Plan:
        conflicts, warnings = ([finding["message"] for finding in plan[key]] for key in ("conflicts", "warnings"))
        return cls(plan["verdict"], conflicts, warnings, plan["flags"], plan["nearest_flags"], plan)


@dataclass(frozen=True)
class Check:
    """One line of a wheel's report."""

    name: str
    result: Literal["PASSED", "FAILED", "NOT_RUN"]
    detail: str


@dataclass(frozen=True)
class Wheel:
    """A wheel in the farm's store. `path` is set once it has been downloaded.

    The private farm has no lasting index, so there `pip_command` is empty until the wheel has been downloaded.
    """

    id: str
    filename: str
    version: str
    sha256: str
    pip_command: str
    checks: list[Check]
    caveats: list[str]
    path: Path | None
    raw: Message = field(repr=False)

    @classmethod
    def _from(cls, wheel: Message, pip_command: str = "", path: str = "") -> Wheel:
        report = wheel.get("report", {"checks": []})
        checks = [Check(check["name"], check["result"], check["detail"]) for check in report["checks"]]
        return cls(wheel["id"], wheel["filename"], wheel["version"], wheel["file"]["sha256"],
                   pip_command or wheel["pip_command"], checks, wheel["caveats"], Path(path) if path else None, wheel)


@dataclass(frozen=True)
class Job:
    """A job as it was when the farm answered. `cause` and `fix` are its diagnosis, if it failed."""

    id: int
    state: Literal["WAITING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"]
    waiting_reason: str
    failure: str
    cause: str
    fix: str
    wheel: Wheel | None
    raw: Message = field(repr=False)

    @classmethod
    def _from(cls, job: Message) -> Job:
        diagnosis = job.get("diagnosis", {})
        return cls(int(job["id"]), job["state"], job["waiting_reason"], job["failure"], diagnosis.get("summary", ""),
                   diagnosis.get("fix", ""), Wheel._from(job["wheel"]) if "wheel" in job else None, job)
