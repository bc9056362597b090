"""A worker's limits, its jobs side by side, and what it offers its administrator."""

import json
import os
import pty
import select
import shutil
import subprocess

import pytest
from harness import (BIN, PYTHON, SAMPLE_CATALOG, TIMEOUT_SECONDS, clean_environment, one_line, path_with_gpu, run,
                     wait_until)

WORKER = BIN / "wheelfarm-worker"


@pytest.mark.parametrize("setting, script, complaint", [
    ("silence_seconds = 1", "sleep 9999", "printed nothing for 1s"),
    ("wall_seconds = 8", "while echo busy; do sleep 0.1; done", "ran out of time"),
    ("log_limit_mb = 1", "yes", "over the limit of 1 MB"),
    ("disk_limit_mb = 50", "head -c 80M /dev/zero > /tmp/large; sleep 9999", "more than its limit of 50 MB"),
    ("process_limit = 64", "for i in $(seq 100); do sleep 9999 & done; wait", "more than 64 processes"),
])
def test_a_build_that_runs_away_is_stopped_and_the_setting_is_named(farm, setting, script, complaint):
    farm.configure_with(script)
    farm.start_worker("alpha", setting)
    if "process" in setting:
        farm.require_limits()
    diagnosis = farm.finish(farm.submit())["diagnosis"]
    assert diagnosis["cause"] == "over-limit" and complaint in diagnosis["summary"]
    assert setting.split()[0] in diagnosis["fix"]


def test_jobs_run_side_by_side_each_within_its_share(make_farm):
    farm = make_farm(catalog=SAMPLE_CATALOG + "memory_mb = 300")
    farm.configure_with(f"touch /out/waiting; until [ -e /out/go ]; do sleep 0.1; done; "
                        f"{PYTHON} -c \"bytes([1]) * ($(cat /out/go) << 20)\" && echo it fitted; exit 1")
    farm.start_worker("alpha", "cores_per_job = 1\ncores = 2\nmemory_mb = 800")
    farm.require_limits()
    farm.require_two_cores()
    jobs = [farm.submit(f"--bazel-flag=--define=n={number}") for number in range(3)]
    outputs = [farm.directory / f"alpha/attempts/job-{job_id}.1/build/out" for job_id in jobs]
    wait_until(lambda: all((output / "waiting").exists() for output in outputs[:2]), "two jobs to run")
    assert "running jobs 1 and 2" in farm.cli("workers").stdout
    assert "is busy" in farm.job(jobs[2])["waiting_reason"]

    def resume_allocating(output, megabytes):
        (output / "size").write_text(str(megabytes))
        (output / "size").rename(output / "go")

    resume_allocating(outputs[0], 600)
    assert farm.finish(jobs[0])["diagnosis"]["summary"] == "The build ran out of memory; it had 400 MB."
    wait_until((outputs[2] / "waiting").exists, "the third job to take its place")
    resume_allocating(outputs[1], 200)
    assert "it fitted" in farm.finish(jobs[1])["failure"]


def test_a_failed_attempts_sandbox_can_be_entered_until_it_expires(farm):
    farm.configure_with("echo evidence > left-behind; echo it broke; exit 7")
    worker = farm.start_worker("alpha")
    job = farm.finish(farm.submit())
    assert "it broke" in job["diagnosis"]["lines"][-1]["text"]
    job_id = job["id"]
    shell = [WORKER, "--state", farm.directory / "alpha", "--shell", job_id]
    assert " ".join(map(str, ["wheelfarm-worker", *shell[1:]])) in farm.log(job_id)
    worker.stop()
    worker = farm.start_worker("alpha")
    environment = clean_environment(farm.home)

    script = f'cat left-behind; echo $MINITF_VERSION; ls {farm.state} 2>/dev/null; eval "$FAILED_STEP"'
    assert run([*shell, "--", "sh", "-c", script], expect=7, env=environment).stdout == "evidence\n2.8.0\nit broke\n"
    assert "only of 1" in one_line(run([*shell[:-1], "2"], expect=2, env=environment))

    outer, inner = pty.openpty()
    with subprocess.Popen(shell, stdin=inner, stdout=inner, stderr=inner, env=environment) as session:
        def type_and_wait(keys, text):
            os.write(outer, keys)
            screen = b""
            while text not in screen:
                assert select.select([outer], [], [], TIMEOUT_SECONDS)[0], screen
                screen += os.read(outer, 4096)

        type_and_wait(b"", b"/build/src$ ")
        type_and_wait(b"sh -c 'echo sleep$((1+1)); exec sleep 9999'\n", b"sleep2")
        type_and_wait(b"\x03", b"/build/src$ ")
        os.write(outer, b"exit 3\n")
        assert session.wait(TIMEOUT_SECONDS) == 3

    worker.stop()
    [marker] = (farm.directory / "alpha/attempts").glob("*/failed-step")
    os.utime(marker, (0, marker.stat().st_mtime - 24 * 3600))
    farm.start_worker("alpha")
    assert not marker.parent.exists()


def check(farm, *words, under=(), expect=0, **environment):
    result = run([*under, WORKER, "--check", "--json", *words], expect, env=clean_environment(farm.home, **environment))
    return [(item["verdict"], item["subject"], item["detail"]) for item in json.loads(result.stdout)["items"]]


def missing(items):
    return " ".join(detail for verdict, _, detail in items if verdict == "missing")


def test_check_says_what_is_missing_and_how_to_fix_it(farm, tmp_path):
    joining = ["--state", tmp_path / "new", "--coordinator", farm.grpc, "--token-file"]
    items = check(farm, *joining, farm.state / "worker.token")
    assert ("ok", "coordinator", "it answers, and takes the token") in items
    assert not (tmp_path / "new").exists() and farm.json("workers")["workers"] == []
    assert "worker.token" in missing(check(farm, *joining, farm.state / "admin.token", expect=1))

    restricted = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    assert "user.max_user_namespaces" in missing(check(farm, under=restricted, expect=1))

    (tmp_path / "few").mkdir()
    (tmp_path / "few/bwrap").symlink_to(shutil.which("bwrap"))
    items = check(farm, expect=1, PATH=str(tmp_path / "few"))
    assert "apt install zstd" in missing(items)
    assert ("limited", "programs", "skopeo is needed for roots from images; run 'apt install skopeo'") in items


def test_a_worker_without_control_groups_says_which_limit_it_lacks(farm):
    hidden = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/sys/fs/cgroup"]
    [(verdict, detail)] = [(item[0], item[2]) for item in check(farm, under=hidden) if item[1] == "limits"]
    assert (verdict, detail.split(":")[0]) == ("limited", "not on processes") if os.geteuid() == 0 else verdict == "ok"


def test_check_says_whether_the_source_can_be_reached(farm, web_server):
    def downloads(config):
        items = json.loads(run([*farm.worker_command("alpha", config), "--check", "--json"]).stdout)["items"]
        return [(item["verdict"], item["detail"]) for item in items if item["subject"] == "downloads"]

    [(verdict, detail)] = downloads('proxy = ""')
    assert verdict == "limited" and "cannot be reached with no proxy" in detail
    mirror = f'proxy = ""\n[[mirror]]\noriginal = "https://github.com"\nurl = "http://{web_server.address}"'
    assert downloads(mirror) == [("ok", "TensorFlow's source can be reached with no proxy")]


@pytest.mark.parametrize("variables, names", [
    ({"CUDA_VISIBLE_DEVICES": "0"}, []), ({"CUDA_VISIBLE_DEVICES": "GPU-b"}, ["A100"]),
    ({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["T4"])])
def test_a_number_that_could_mean_either_gpu_gives_the_worker_neither(farm, variables, names):
    path = path_with_gpu(farm.directory, "two",
                         "echo T4, 16000, 550.1, 7.5, GPU-a; echo A100, 40000, 550.1, 8.0, GPU-b")
    worker = farm.start_worker("alpha", PATH=path, **variables)
    assert [gpu["name"] for gpu in farm.json("workers")["workers"][0]["machine"]["gpus"]] == names
    assert ("CUDA_DEVICE_ORDER" in worker.log.read_text()) == (not names)
