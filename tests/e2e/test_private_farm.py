"""Commands with no coordinator set."""

import json
import os
import pathlib
import pty
import re
import shutil
import signal
import subprocess
import tempfile

import pytest

from harness import (BIN, ROOT, clean_environment, install_and_run, require_cpu, one_line, processes_in_sandboxes,
                     processes_mentioning, run, runs_bazel, wait_until)


class PrivateFarm:
    def __init__(self, directory):
        self.state = directory / "farm"
        self.options = {"env": clean_environment(directory, WHEELFARM_HOME=str(self.state)), "cwd": directory}
        self.started = []

    def cli(self, *words, expect=0):
        return run([BIN / "wheelfarm", *words], expect, **self.options)

    def start_build(self, *words, stderr=subprocess.PIPE):
        self.started.append(subprocess.Popen([BIN / "wheelfarm", "build", "--sample", *words], text=True, stderr=stderr,
                                             stdout=subprocess.PIPE, start_new_session=True, **self.options))
        return self.started[-1]

    def states(self):
        return [job["state"] for job in reversed(json.loads(self.cli("jobs", "--json").stdout)["jobs"])]

    def processes(self):
        return processes_mentioning(self.state)


@pytest.fixture
def private(tmp_path):
    farm = PrivateFarm(tmp_path)
    yield farm
    for command in farm.started:
        command.kill()


def read_until(command, text):
    assert any(text in line for line in iter(command.stderr.readline, ""))


@pytest.mark.slow
def test_two_commands_at_once_both_get_their_wheels(private, tmp_path):
    require_cpu("sse4_2")
    terminal, command_end = pty.openpty()
    commands = [private.start_build(stderr=command_end), private.start_build("--isa", "sse4.2")]
    os.close(command_end)
    shown = b""
    with pytest.raises(OSError):  # A terminal reports in this way that its writer has gone.
        while True:
            shown += os.read(terminal, 4096)
    outputs = [command.communicate()[0] for command in commands]

    assert [command.returncode for command in commands] == [0, 0]
    assert private.processes() == []
    assert len(re.findall(rb"\r\x1b\[K\[#+ +\] +\d+%", shown)) > 2
    program = "import minitf; print(minitf.sysconfig.get_build_info()['cpu_features'])"
    assert [install_and_run(tmp_path, output.splitlines()[-1], program) for output in outputs] == ["[]", "['SSE4.2']"]
    again = private.cli("build", "--sample")
    assert "nothing is built" in again.stderr and again.stdout == outputs[0]
    assert len(private.cli("wheels", "--isa", "none").stdout.splitlines()) == 2
    assert private.processes() == []


@pytest.mark.slow
def test_qualify_starts_the_private_worker(private):
    rows = private.cli("admin", "qualify", "2.8", "--sample").stdout.splitlines()
    assert rows[1].split()[:2] == ["2.8", "passed"]
    assert private.processes() == []


def test_ctrl_c_leaves_no_process_and_no_job(private):
    command = private.start_build()
    read_until(command, "build on this-machine")
    assert runs_bazel(private.state)

    os.killpg(command.pid, signal.SIGINT)

    assert command.wait() == 130
    assert private.processes() == [] and processes_in_sandboxes(private.state) == []
    assert private.states() == ["CANCELLED"]


@pytest.mark.slow
def test_ctrl_c_in_the_command_that_started_the_farm_spares_another_that_wants_the_wheel(private):
    first = private.start_build()
    read_until(first, "this-machine")
    second = private.start_build()
    read_until(second, "already under way")

    os.killpg(first.pid, signal.SIGINT)

    assert first.wait() == 130
    assert second.communicate()[0].splitlines()[-1].startswith("pip install ")
    assert private.processes() == []
    assert private.states() == ["SUCCEEDED"]


def test_the_farm_stops_even_if_its_command_is_killed(private):
    command = private.start_build()
    read_until(command, "fetch on this-machine")

    command.kill()

    wait_until(lambda: not private.processes(), "the farm to stop")
    assert private.states() == ["CANCELLED"]


def test_what_this_machine_cannot_build_is_refused_rather_than_left_waiting(private):
    message = one_line(private.cli("build", "--sample", "--compiler", "gcc-6", expect=3))
    assert "gcc 12.2.0 instead of 6" in message and "worker.toml" in message
    assert "use 'wheelfarm build'" in one_line(private.cli("submit", "--sample", expect=4))
    assert private.states() == ["CANCELLED"]


def test_a_missing_sandbox_is_one_line(private):
    (private.options["cwd"] / "bin").mkdir()
    (private.options["cwd"] / "bin/tar").symlink_to(shutil.which("tar"))
    private.options["env"]["PATH"] = str(private.options["cwd"] / "bin")

    assert "apt install bubblewrap" in one_line(private.cli("build", "--sample", expect=1))
    assert private.processes() == []


def test_an_unprivileged_user_builds_with_programs_moved_elsewhere():
    with tempfile.TemporaryDirectory(suffix=" with a space") as name:
        directory = pathlib.Path(name)
        directory.chmod(0o777)
        for part in ("bin", "share"):
            shutil.copytree(ROOT / "build" / part, directory / part, ignore=shutil.ignore_patterns("*-tests"))
        nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}

        built = run([directory / "bin/wheelfarm", "build", "--sample"], cwd=directory,
                    env=clean_environment(directory / "home"), **nobody)

        assert built.stdout.splitlines()[-1].startswith(f"pip install '{directory}/minitf-2.8.0+cpu.")
