"""The client itself. It runs the `wheelfarm` command, so both have the same settings and give the same answers."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from typing import TYPE_CHECKING, Iterator, Literal, Sequence, TypedDict, Union

from ._errors import FarmError, InvalidRequest, JobFailed, Refused, Unavailable
from ._launch import PROGRAMS
from ._results import Job, Message, Plan, Wheel

if TYPE_CHECKING:
    from typing_extensions import Unpack

Text = Union[str, "os.PathLike[str]"]
Texts = Union[Text, Sequence[Text]]
ERRORS = {2: InvalidRequest, 3: Refused, 4: Unavailable}


class Request(TypedDict, total=False):
    """The flags of `wheelfarm build`, with underscores for dashes. `machine` stands for --for."""

    sample: bool
    tf: str
    cuda: str
    cudnn: str
    nccl: str
    caps: Texts
    isa: Texts
    python: str
    bazel: str
    compiler: str
    glibc: str
    toolchain: str
    machine: Texts
    config: Texts
    feature: Texts
    bazel_flag: Texts
    source: Text
    ref: str
    patch: Texts
    toolchain_patch: Texts
    pip: Texts


def flags_of(request: Request) -> list[str]:
    flags = []
    for key, value in request.items():
        if key not in Request.__annotations__:
            raise InvalidRequest(f"'{key}' is not part of a request; give {', '.join(Request.__annotations__)}")
        name = "--for" if key == "machine" else "--" + key.replace("_", "-")
        if key == "sample":
            flags += [name] if value else []
            continue
        for item in value if isinstance(value, (list, tuple)) else [] if value is None else [value]:
            if not isinstance(item, (str, os.PathLike)):
                raise InvalidRequest(f"{key} is {item!r}; give it as a string, since 3.10 and 3.1 are one number")
            # The command would take the word after an empty value for that value.
            flags += [f"{name}={os.fspath(item)}"] if item else []
    return flags


def id_of(job: Job | int) -> str:
    return str(job.id if isinstance(job, Job) else job)


def error_for(status: int, errors: str, answer: Message) -> FarmError:
    """The command's last line is its message."""
    lines = errors.splitlines() or [f"the wheelfarm command ended with status {status}"]
    message = lines[-1].partition("wheelfarm: ")[2] or lines[-1]
    if answer.get("job", {}).get("state") in ("FAILED", "CANCELLED"):
        return JobFailed(message, Job._from(answer["job"]))
    return ERRORS.get(status, FarmError)(message)


class Farm:
    """A farm: the one of `wheelfarm login` or of the WHEELFARM_ variables, and otherwise this machine's private farm.

    The arguments override those settings. `coordinator` is the gRPC address, as HOST:PORT.
    """

    def __init__(self, coordinator: str | None = None, *, token: str | None = None, ca: Text | None = None) -> None:
        given = {"WHEELFARM_COORDINATOR": coordinator, "WHEELFARM_TOKEN": token, "WHEELFARM_CA": ca}
        self._variables = {name: os.fspath(value) for name, value in given.items() if value is not None}

    def plan(self, **request: Unpack[Request]) -> Plan:
        """Says whether the request can work, and builds nothing. A refusal is a verdict here, and not an exception."""
        return Plan._from(self._call(["plan", *flags_of(request)], answers_despite=3))

    def submit(self, *, priority: Literal["low", "normal", "high"] = "normal", force: bool = False,
               **request: Unpack[Request]) -> Job:
        """Queues a build on a lab's farm, and returns at once. Equal requests share a job."""
        answer = self._call(["submit", f"--priority={priority}", *["--force"] * force, *flags_of(request)])
        return Job._from(answer["job"])

    def job(self, job: Job | int) -> Job:
        """Returns the job's present state."""
        return Job._from(self._call(["status", "--", id_of(job)]))

    def wait(self, job: Job | int, timeout: float | None = None) -> Wheel:
        """Returns the job's wheel once it has one. After TimeoutError, the job goes on."""
        return self._wheel_of(self._call(["wait", "--", id_of(job)], timeout=timeout))

    def cancel(self, job: Job | int) -> Job:
        """Stops the job, unless someone else wants it too."""
        return Job._from(self._call(["cancel", "--", id_of(job)]))

    def build(self, *, output: Text = ".", force: bool = False, **request: Unpack[Request]) -> Wheel:
        """Submits, waits, and downloads the wheel into `output`. Unlike `submit`, it works on the private farm too."""
        words = ["build", "--output", os.fspath(output), *["--force"] * force, *flags_of(request)]
        return self._wheel_of(self._call(words))

    def logs(self, job: Job | int, follow: bool = False) -> Iterator[str]:
        """Yields the lines of the job's log. With `follow`, it goes on until the job ends."""
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
            with self._running(["logs", *["--follow"] * follow, "--", id_of(job)], errors.fileno()) as command:
                for line in command.stdout or ():
                    yield str(json.loads(line)["text"])
                status = command.wait()
            if status != 0:
                errors.seek(0)
                raise error_for(status, errors.read(), {})

    def find_wheel(self, **request: Unpack[Request]) -> Wheel | None:
        """Returns the best published wheel that matches and runs on `machine`, which is this machine by default."""
        request["machine"] = request.get("machine") or "this-machine"
        entries = self._call(["wheels", "--limit=1", *flags_of(request)], answers_despite=1)["entries"]
        return Wheel._from(entries[0]["wheel"]) if entries and entries[0]["fitness"]["runs"] else None

    def download(self, wheel: Wheel | str, output: Text = ".") -> Wheel:
        """Downloads a wheel, which may be given by its id or file name, into `output`."""
        name = wheel.id if isinstance(wheel, Wheel) else wheel
        return self._wheel_of(self._call(["get", "--output", os.fspath(output), "--", name]))

    @staticmethod
    def _wheel_of(delivery: Message) -> Wheel:
        if "wheel" not in delivery:
            raise FarmError("the job succeeded, but it is of a kind that makes no wheel, or its wheel is gone")
        return Wheel._from(delivery["wheel"], delivery["pip_command"], delivery["path"])

    @contextlib.contextmanager
    def _running(self, words: list[str], errors: int) -> Iterator[subprocess.Popen[str]]:
        with subprocess.Popen([str(PROGRAMS / "wheelfarm"), "--json", *words], env={**os.environ, **self._variables},
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8",
                              errors="replace") as command:
            try:
                yield command
            finally:
                command.terminate()  # This lets a command that is cut short stop the private farm.

    def _call(self, words: list[str], answers_despite: int = 0, timeout: float | None = None) -> Message:
        with self._running(words, subprocess.PIPE) as command:
            try:
                output, errors = command.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"the job has not ended after {timeout} s, and goes on") from None
        answer: Message = json.loads(output) if output.endswith("}\n") else {}
        if answer and command.returncode in (0, answers_despite):
            return answer
        raise error_for(command.returncode, errors, answer)
