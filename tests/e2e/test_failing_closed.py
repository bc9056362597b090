"""A fault in a helper never passes for a success, and the daemons keep their guards."""

import os
import signal
import ssl
import subprocess

import pytest

from harness import BIN, PYTHON, last_attempt, one_line, run, wait_until, write_program

SYSTEM_CALLS = """
import ctypes, os, socket, threading
libc = ctypes.CDLL(None, use_errno=True)
for name, words in dict(unshare=(272, 0x10000000), clone=(56, 0x10000011, 0), clone3=(435, 0, 0), bpf=(321, 0, 0, 0),
                        io_uring=(425, 1, 0), keyctl=(250, 0, -3, 0), vsock=(41, 40, 1, 0),
                        x32=(0x40000000 + 39,)).items():
    print("call", name, libc.syscall(*words), os.strerror(ctypes.get_errno()))
thread = threading.Thread(target=lambda: print("call thread", socket.socket().family.name))
thread.start()
"""
# This program exits with the first of its four children, so a kill ends the step at once.
MEMORY_HOG = """
import os, time
for _ in range(4):
    if os.fork() == 0:
        held = b'x' * (%d << 20)
        time.sleep(%d)
        os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("words, status", [(["plan", "--tf", "2.15", "--cuda", "9.0"], 3), (["probe"], 0),
                                           (["wheels", "--for", "this-machine", "--json"], 1),
                                           (["build", "--sample", "--json"], 1)])
def test_a_command_keeps_its_status_when_nobody_reads_its_output(farm, words, status):
    farm.configure_with("exit 1")
    farm.start_worker("alpha")
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([BIN / "wheelfarm", *words], stdout=writer, stderr=subprocess.PIPE, env=farm.environment())
    os.close(writer)
    assert ended.returncode == status


def test_a_helpers_failure_is_seen_although_the_parent_ignores_children(farm):
    (farm.tree / ".git").mkdir()
    result = subprocess.run([BIN / "wheelfarm", "plan", "--sample", "--source", farm.tree], env=farm.environment(),
                            preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN), capture_output=True)
    assert result.returncode == 2 and b"git cannot read" in result.stderr


@pytest.mark.parametrize("fault", ["kill -9 $$", "exit 0"])
def test_a_fingerprint_that_cannot_be_completed_is_the_workers_fault(farm, fake_bazel, tmp_path, fault):
    gcc = write_program(tmp_path / "tools/gcc",
                        f'#!/bin/sh\ncase "$*" in *-Wp,-v*) {fault} ;; esac\nexec /usr/bin/gcc "$@"\n')
    farm.start_worker("alpha", f'{fake_bazel}gcc = "{gcc}"\nmounts = ["{gcc.parent}"]')
    attempt = farm.finish(farm.submit())["attempts"][0]
    assert attempt["state"] == "WORKER_FAULT" and "cannot take the toolchain's fingerprint" in attempt["failure"]
    assert attempt["toolchain_fingerprint"] == ""


def test_a_gcc_that_cannot_compile_cxx_is_no_toolchain(farm, tmp_path):
    gcc = write_program(tmp_path / "tools/gcc",
                        '#!/bin/sh\ncase "$*" in *"-x c++"*) exit 1 ;; esac\nexec /usr/bin/gcc "$@"\n')
    (tmp_path / "worker.toml").write_text(f'[[toolchain]]\nname = "host"\ngcc = "{gcc}"\nmounts = ["{gcc.parent}"]')
    output = run([BIN / "wheelfarm-worker", "--check", "--config", tmp_path / "worker.toml"], expect=1,
                 env=farm.environment())
    assert "cannot compile C++; install its g++" in output.stdout


def test_the_sandbox_filters_system_calls(farm):
    (farm.tree / "calls.py").write_text(SYSTEM_CALLS)
    farm.configure_with(f"{PYTHON} calls.py; exit 1")
    farm.start_worker("alpha")
    job = farm.finish(farm.submit())
    output = dict(line.split(" ", 2)[1:] for line in farm.log(job["id"]).splitlines() if line.startswith("call "))
    assert output == {**dict.fromkeys(["unshare", "clone", "bpf", "keyctl"], "-1 Operation not permitted"),
                      **dict.fromkeys(["clone3", "io_uring", "x32"], "-1 Function not implemented"),
                      "vsock": "-1 Address family not supported by protocol", "thread": "AF_INET"}


@pytest.mark.parametrize("script, is_killed", [
    (f'{PYTHON} -c "{MEMORY_HOG % (100, 2)}"', False),
    (f'{PYTHON} -c "{MEMORY_HOG % (600, 60)}"', True),
    ("head -c 2200M /dev/zero >/dev/shm/hoard && sleep 60", True)], ids=["within", "forks", "shm"])
def test_the_memory_limit_holds_without_a_control_group(farm, script, is_killed):
    farm.configure_with(f"{script}; exit 1")
    hidden = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs - /sys/fs/cgroup && exec "$@"', "-"]
    farm.start_worker("alpha", "memory_mb = 2000", under=hidden)
    job_id = farm.submit()
    attempt = wait_until(lambda: [each for each in farm.job(job_id)["attempts"] if "end_time" in each], "an end")[0]
    log = farm.log(job_id, "--attempt", "1")
    assert ("the worker killed a process for lack of memory; the job's limit is 2000 MB" in log) == is_killed
    assert (attempt["diagnosis"]["cause"] == "out-of-memory") == is_killed


def test_a_second_coordinator_is_refused_although_the_lock_file_is_gone(farm):
    (farm.state / "lock").unlink()
    assert "another process is using" in one_line(run(farm.coordinator_command(), 2))


def test_sighup_reloads_the_config_and_the_certificate_and_builds_go_on(make_farm):
    farm = make_farm(tls=True)
    farm.configure_with("echo started; sleep 1000")
    farm.start_worker("alpha")
    job_id = farm.submit()
    wait_until(lambda: "started" in farm.log(job_id), "the build")
    config = farm.directory / "coordinator.toml"
    host, port = farm.http.split(":")
    certificate = ssl.get_server_certificate((host, port))

    def reload(text, outcome):
        config.write_text(text)
        farm.coordinator.process.send_signal(signal.SIGHUP)
        wait_until(lambda: outcome in farm.coordinator.log.read_text(), outcome)

    reload("private_reeds = true", "going on with the earlier settings")
    farm.cli("jobs", WHEELFARM_TOKEN="")
    farm.cli("admin", "certs", farm.ca.parent)
    reload("private_reads = true", "reloaded")
    farm.cli("jobs", expect=4, WHEELFARM_TOKEN="")
    assert ssl.get_server_certificate((host, port)) != certificate
    wait_until(lambda: not farm.job(job_id)["worker_absent"], "the worker to be back")
    assert (last_attempt(farm.job(job_id))["number"], farm.job(job_id)["state"]) == (1, "RUNNING")


@pytest.mark.parametrize("program", ["wheelfarm", "wheelfarm-coordinator", "wheelfarm-worker"])
def test_the_programs_are_hardened(program):
    headers = run(["readelf", "--wide", "--file-header", "--segments", "--dynamic", "--dyn-syms", BIN / program]).stdout
    assert all(word in headers for word in ("Position-Independent", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail"))
