"""What a build can reach, and that nothing of it outlives its attempt."""

import re
import shutil
import uuid

import pytest

from harness import PYTHON, processes_mentioning, runs_bazel, wait_until

PROBING_STEP = """
import os, socket, urllib.request

def attempt(name, action):
    try:
        action()
        print("probe", name, "WORKED")
    except Exception as error:
        print("probe", name, "failed", error)

def find(text, places):
    assert any(text in open(place, "rb").read() for place in places if os.access(place, os.R_OK))

through_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({{"http": "http://127.0.0.1:7102"}}))
processes = ["/proc/%s/%s" % (pid, part) for pid in os.listdir("/proc") if pid.isdigit() and pid != "1"
             for part in ("environ", "cmdline")]
attempt("toolchain", lambda: open("{tools}/readme").read())
attempt("home", lambda: open("{home}/secret").read())
attempt("token", lambda: open("{state}/worker.token").read())
attempt("token-in-a-mount", lambda: find(b"wf_", ["{tools}/worker.token"]))
attempt("state-in-a-mount", lambda: open("{tools}/state/id").read())
attempt("environment", lambda: find(b"LAB_" + b"PASSWORD", processes))
attempt("system-settings", lambda: open("/etc/shadow").read())
attempt("writing-the-system", lambda: open("/usr/planted", "w"))
attempt("writing-the-toolchain", lambda: open("{tools}/planted", "w"))
attempt("coordinator", lambda: socket.create_connection(("127.0.0.1", {grpc_port})))
attempt("network", lambda: socket.create_connection(("127.0.0.2", {web_port})))
attempt("proxy", lambda: through_proxy.open("http://127.0.0.2:{web_port}/"))
attempt("index-through-the-relay", lambda: urllib.request.urlopen("http://127.0.0.1:7101/healthz"))
"""


def test_a_build_step_gets_nothing_of_the_host(farm, web_server, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "readme").write_text("a toolchain's file")
    shutil.copy(farm.state / "worker.token", tools)
    (farm.home / "secret").write_text("the host's own")
    (farm.tree / "tensorflow/tools/api/create_python_api.py").write_text(PROBING_STEP.format(
        tools=tools, home=farm.home, state=farm.state, grpc_port=farm.grpc.split(":")[1],
        web_port=web_server.server_port))
    farm.edit("tensorflow/python/BUILD", '" -B $2 $3 > $1"', '" -B $2; false"')
    farm.edit("tensorflow/python/BUILD", '        ":_pywrap_tensorflow_internal.so",\n    ],\n    out', "],out")
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]\n'
                               f'[[toolchain]]\nname = "host"\nmounts = ["{tools}"]',
                      state=tools / "state", token_file=tools / "worker.token", LAB_PASSWORD="of the host")

    job_id = farm.submit()
    farm.finish(job_id)

    outcomes = dict(re.findall(r"^probe (\S+) (\S+)", farm.log(job_id), re.MULTILINE))
    assert outcomes.pop("toolchain") == "WORKED"
    assert list(outcomes.values()) == ["failed"] * 12, outcomes
    assert web_server.requested == []
    assert "in a step that may not download" in farm.log(job_id)


def start_stubborn_build(farm):
    """Starts a build with an action whose children ignore signals and leave its session."""
    marker = f"stubborn-{uuid.uuid4()}"
    sleeper = f"{PYTHON} -c 'import time; time.sleep(9999)' {marker}"
    script = f"trap '' TERM INT HUP; (setsid {sleeper} &); {sleeper}"
    farm.edit("tensorflow/python/BUILD", '"cat > $1', f'"{script}; cat > $1')
    job_id = farm.submit()
    wait_until(lambda: sum(command.startswith(PYTHON) for command in processes_mentioning(marker)) == 2, "the sleepers")
    assert runs_bazel(farm.directory / "alpha")
    return job_id, marker


def test_cancel_ends_the_whole_process_tree_and_frees_the_worker(farm):
    farm.start_worker("alpha")
    job_id, marker = start_stubborn_build(farm)
    follower = farm.start_cli("build", "--sample")
    assert "already under way" in follower.stderr.readline()

    farm.cli("cancel", job_id)

    wait_until(lambda: not farm.json("workers")["workers"][0]["shares"], "the worker to be free")
    assert processes_mentioning(marker) == []
    assert processes_mentioning(farm.directory / "alpha/attempts") == []
    assert list((farm.directory / "alpha/attempts").iterdir()) == []
    assert "was cancelled" in follower.communicate()[1] and follower.returncode == 1
    assert farm.json("cancel", job_id)["attempts"][0]["state"] == "CANCELLED"
    assert "Configuration finished" in farm.log(job_id)


@pytest.mark.slow
def test_killing_the_worker_ends_the_whole_process_tree(farm):
    worker = farm.start_worker("alpha")
    _, marker = start_stubborn_build(farm)

    worker.kill()

    wait_until(lambda: not processes_mentioning(marker), "the build's processes to end")


def test_a_link_in_place_of_the_wheel_is_not_followed(farm, fake_bazel, sample_wheel):
    (farm.tree / "tensorflow/tools/pip_package/make_wheel.py").write_text(
        f"import os\nos.symlink('{sample_wheel}', '/out/{sample_wheel.name}')")
    farm.start_worker("alpha", fake_bazel)

    assert "left 0 wheels" in farm.finish(farm.submit())["failure"]


def test_a_toolchain_patch_cannot_change_the_farms_own_scripts(farm):
    script = "/wheelfarm/scripts/ask_checkout.sh"
    (farm.home / "a.diff").write_text(f"--- {script}\n+++ {script}\n@@ -1,0 +2 @@\n+echo changed\n")
    farm.start_worker("alpha")
    assert "which is the farm's own" in farm.finish(farm.submit("--toolchain-patch", "a.diff"))["failure"]
