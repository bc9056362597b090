"""Joining a farm with the one line that its coordinator prints."""

import os
import pty
import stat
import subprocess

from harness import BIN, Daemon, clean_environment, one_line, run, wait_until


def join_environment(home):
    return clean_environment(home, PATH=f"{BIN}:/usr/bin:/bin")


def test_the_line_joins_a_farm_with_tls_and_the_worker_remembers_it(make_farm, tmp_path):
    farm = make_farm(tls=True)
    path = farm.state / "join-command"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    echo, join = path.read_text().strip().split(" | ")
    log = farm.coordinator.log.read_text()
    assert str(path) in log and "wfjoin_" not in log

    # This is the same line, but the worker replaces the shell, so that the test can stop it.
    first = Daemon(["bash", "-c", f"exec {join} --state ~/state < <({echo} | fold -w 70)"], tmp_path / "first.log",
                   join_environment(tmp_path))
    farm.daemons.append(first)
    [worker] = farm.json("workers")["workers"]
    first.stop()
    again = run([BIN / "wheelfarm-worker", "--state", tmp_path / "state", "--idle-seconds", 1],
                env=join_environment(tmp_path))
    assert again.stdout.startswith(f"ready: {worker['name']} has joined") and "without a job" in again.stderr
    assert [(left["id"], left["online"]) for left in farm.json("workers")["workers"]] == [(worker["id"], False)]

    for broken in (echo[:-30], echo.replace("wfjoin_", "wfjoin_A"), "true"):
        assert "cut short or mistyped" in one_line(run(["sh", "-c", f"{broken} | {join}"], 2,
                                                       env=join_environment(tmp_path)))
    farm.cli("admin", "revoke", "worker")
    wait_until(lambda: not path.exists(), "the line to be withdrawn")
    assert "revoked" in run(["sh", "-c", f"{echo} | {join} --state ~/other"], 4, env=join_environment(tmp_path)).stderr
    assert not (tmp_path / "other/invitation").exists()
    farm.make_token("worker", "worker")
    wait_until(path.exists, "a new line")
    assert echo not in path.read_text()


def test_a_terminal_is_shown_the_line(tmp_path):
    screen, terminal = pty.openpty()
    with subprocess.Popen([BIN / "wheelfarm-coordinator", "--state", tmp_path, "--grpc", "127.0.0.1:0", "--http",
                           "127.0.0.1:0"], stdout=subprocess.PIPE, stderr=terminal) as coordinator:
        coordinator.stdout.readline()
        coordinator.terminate()
    assert (tmp_path / "join-command").read_text().strip() in os.read(screen, 1 << 16).decode()
