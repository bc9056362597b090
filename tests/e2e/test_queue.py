"""Who gets a job, why it waits, and what a crash does to it."""

import signal

import pytest

from harness import SAMPLE_CATALOG, wait_until, path_with_gpu

# This script prints a numbered line ten times a second.
ENDLESS = 'n=0; while true; do n=$((n + 1)); echo "line $n"; sleep 0.1; done'


def attempts_of(farm, job_id):
    return [(attempt["worker_name"], attempt["state"]) for attempt in farm.job(job_id)["attempts"]]


def test_each_waiting_job_says_why(make_farm):
    farm = make_farm(catalog=SAMPLE_CATALOG + '[[cpu_feature]]\nname = "imagined"')
    farm.configure_with(ENDLESS)
    plain = farm.submit()
    assert farm.job(plain)["waiting_reason"].startswith("no worker is connected")

    farm.start_worker("small", "memory_mb = 1000")
    assert "on small, memory is 1000 MB of the 1500 needed" in farm.job(plain)["waiting_reason"]

    farm.start_worker("large")
    assert attempts_of(farm, plain) == [("large", "RUNNING")]
    reasons = {
        farm.submit("--feature", "xla=off"): "every worker that can take it is busy (large)",
        farm.submit("--isa", "imagined"): "the CPU lacks imagined",
    }
    for job_id, reason in reasons.items():
        assert reason in farm.job(job_id)["waiting_reason"]
    assert "is busy (large)" in farm.cli("jobs", "--state", "waiting").stdout


def test_a_cuda_job_prefers_the_worker_whose_gpu_matches(farm, cuda_version, tmp_path):
    farm.configure_with(ENDLESS)
    old_driver = 'case "$1" in *compute_cap) exit 2;; esac; echo "Tesla T4, 15360, 470.82.01"'
    farm.start_worker("none", PATH=path_with_gpu(tmp_path, "none", "echo Driver/library version mismatch; exit 18"))
    farm.start_worker("turing", PATH=path_with_gpu(tmp_path, "turing", old_driver))
    new_driver = 'echo "NVIDIA GeForce RTX 4090, 24564, 580.65.06, 8.9"'
    farm.start_worker("ada", PATH=path_with_gpu(tmp_path, "ada", new_driver))

    listing = farm.cli("workers").stdout
    assert "1 x Tesla T4 (7.5), driver 470.82.01" in listing
    assert "1 x NVIDIA GeForce RTX 4090 (8.9), driver 580.65.06" in listing
    for caps, worker in (("8.6", "ada"), ("7.5", "turing"), ("8.9", "none")):
        assert attempts_of(farm, farm.submit("--cuda", cuda_version, "--caps", caps)) == [(worker, "RUNNING")]


def test_listing_is_paged_and_filtered(farm):
    for python in ("3.9", "3.10", "3.11"):
        farm.submit("--python", python)
        farm.submit("--python", python, "--caps", "7.5,8.6", "--isa", "avx2")
    farm.cli("submit", "--tf", "2.1")
    farm.cli("submit", "--tf", "2.10")
    farm.cli("cancel", "2")

    def ids(*words):
        return [int(job["id"]) for job in farm.json("jobs", *words)["jobs"]]

    token = farm.json("jobs", "--limit", "5")["next_page_token"]
    farm.submit("--python", "3.12")
    assert ids("--limit", "5", "--page", token) == [3, 2, 1]
    assert farm.json("jobs", "--limit", "3", "--page", token)["next_page_token"] == ""
    assert ids("--tf", "2.1") == [7]
    assert ids("--sample", "--python", "3.10") == [4, 3]
    assert ids("--caps", "8.6", "--state", "waiting") == [6, 4]
    assert ids("--isa", "avx") == [6, 4, 2]
    assert ids("--sample", "--isa", "none", "--cuda", "none") == [9, 5, 3, 1]
    assert ids("--state", "cancelled,failed") == [2]


def test_the_queue_and_a_running_attempt_outlive_a_killed_coordinator(farm):
    farm.configure_with(ENDLESS)
    farm.start_worker("alpha")
    running, waiting = farm.submit(), farm.submit("--isa", "sse3")
    follower = farm.start_cli("logs", running, "--follow")
    seen = [follower.stdout.readline()]
    while seen[-1] != "line 3\n":
        seen.append(follower.stdout.readline())

    farm.coordinator.kill()
    farm.start_coordinator()

    wait_until(lambda: "line 40\n" in farm.log(running), "the log to go on")
    assert attempts_of(farm, running) == [("alpha", "RUNNING")]
    assert farm.submit("--isa", "sse3") == waiting
    farm.cli("cancel", running)
    log = farm.log(running)
    assert "".join(seen) + follower.stdout.read() == log and follower.wait() == 0
    numbers = [int(line.split()[1]) for line in log.splitlines() if line.startswith("line ")]
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("how, state", [(signal.SIGTERM, "HANDED_BACK"), (signal.SIGKILL, "LOST"),
                                        (signal.SIGSTOP, "LOST")], ids=["shut down", "killed", "frozen"])
def test_a_job_moves_on_when_its_worker_goes(make_farm, how, state):
    farm = make_farm(config="lease_seconds = 8")
    farm.configure_with(ENDLESS)
    first = farm.start_worker("alpha")
    job_id = farm.submit()
    wait_until(lambda: "line 1\n" in farm.log(job_id), "the build to start")
    farm.start_worker("beta")

    first.process.send_signal(how)

    wait_until(lambda: attempts_of(farm, job_id) == [("alpha", state), ("beta", "RUNNING")], "the second attempt")
    first_log = farm.log(job_id, "--attempt", "1")
    first.process.send_signal(signal.SIGCONT)
    first.stop()
    assert "line 1\n" in first_log and farm.log(job_id, "--attempt", "1") == first_log
    assert attempts_of(farm, job_id) == [("alpha", state), ("beta", "RUNNING")]


def test_interrupting_build_leaves_the_job_on_the_farm(farm):
    command = farm.start_cli("build", "--sample")
    assert command.stderr.readline().startswith("job 1") and command.stderr.readline().startswith("waiting")

    command.send_signal(signal.SIGINT)

    assert "job 1 goes on" in command.communicate()[1] and command.returncode == 130
    assert farm.job("1")["state"] == "WAITING"
