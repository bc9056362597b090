"""A client that has no proto files."""

import base64
import json

import pytest

from fake_tools import pause_builds
from harness import run, running, wait_until


def messages_in(output):
    return json.loads("[" + output.replace("}\n{", "},{") + "]")


@pytest.fixture
def grpcurl_command(farm, fetched):
    def command(method, request, token=None):
        header = ["-H", f"authorization: Bearer {token}", "-H", "worker-key: key"] if token else []
        return [fetched("grpcurl") / "bin/grpcurl", "-plaintext", *header, "-d", json.dumps(request), farm.grpc, method]
    return command


@pytest.fixture
def grpcurl(grpcurl_command):
    def call(method, request, token=None, expect=0):
        result = run(grpcurl_command(method, request, token), expect)
        return messages_in(result.stdout) if expect == 0 else result.stderr
    return call


def failing_with(code):
    return 64 + code


def test_grpcurl_submits_a_job_and_follows_it_to_the_end(farm, fake_bazel, grpcurl, grpcurl_command, tmp_path):
    assert grpcurl("grpc.health.v1.Health/Check", {"service": "wheelfarm.v1.Farm"}) == [{"status": "SERVING"}]
    pause_builds(farm)
    [submitted] = grpcurl("wheelfarm.v1.Farm/Submit", {"request": {"sample": True, "python": "3.11"}}, farm.token)
    assert "no worker" in submitted["job"]["waiting_reason"]
    job = {"job_id": submitted["job"]["id"]}

    output = tmp_path / "updates"
    with running(grpcurl_command("wheelfarm.v1.Farm/WatchJob", job), output):
        wait_until(output.read_text, "the first update")
        farm.start_worker("alpha", fake_bazel)
        wait_until(lambda: '"step": "build"' in output.read_text(), "an update from the build step")
        farm.resume(job["job_id"])

    updates = messages_in(output.read_text())
    assert {"build", "verify"} <= {update["attempts"][0]["progress"].get("step") for update in updates[1:]}
    assert updates[-1]["state"] == "SUCCEEDED"
    assert updates[-1]["wheel"]["pip_command"].startswith("pip install ")
    log = b"".join(base64.b64decode(chunk["data"]) for chunk in grpcurl("wheelfarm.v1.Farm/ReadLog", job))
    assert b"Build completed successfully" in log
    [tail] = grpcurl("wheelfarm.v1.Farm/ReadLog", {**job, "offset": len(log) - 10})
    assert base64.b64decode(tail["data"]) == log[-10:]


def test_a_plan_needs_no_token_and_a_refusal_is_an_answer(grpcurl):
    [plan] = grpcurl("wheelfarm.v1.Farm/Plan", {"request": {"tf": "2.18", "python": "cp313"}})
    assert (plan["verdict"], plan["nearest"]) == ("refuse", {"tf": "2.18", "python": "3.12"})
    native = {"request": {"tf": "2.18", "isa": "native"}}
    assert "native_isa" in grpcurl("wheelfarm.v1.Farm/Plan", native, expect=failing_with(3))


def test_a_worker_cannot_publish_without_proof_and_a_wheel(farm, grpcurl):
    token = (farm.state / "worker.token").read_text().strip()
    job_id = farm.submit()
    toolchain = {"name": "host", "python": "3.11.2", "bazel": "4.2.3", "gcc": "12.2.0"}
    worker = {"name": "w", "machine": {"memory_mb": 9999, "free_disk_mb": 9999}, "toolchains": [toolchain]}
    [reply] = grpcurl("wheelfarm.v1.Workers/Sync", {"worker": worker, "run_id": "r"}, token)
    claim = {"attempt_id": reply["assignments"][0]["attempt_id"], "state": "SUCCEEDED"}
    checks = [{"name": name, "result": "PASSED"}
              for name in ("contents", "install", "import", "matmul", "emulation")]

    def finish(checks):
        return grpcurl("wheelfarm.v1.Workers/FinishAttempt", {**claim, "report": {"checks": checks}}, token,
                       expect=failing_with(3))

    assert "matmul check was not run" in finish(checks[:3])
    assert "silent on a check" in finish(checks[:4])
    assert "no kept wheel" in finish(checks)
    keeping = {"attempt_id": claim["attempt_id"], "sha256": "0" * 64}
    assert "not uploaded" in grpcurl("wheelfarm.v1.Workers/KeepWheel", keeping, token, expect=failing_with(3))
    assert farm.job(job_id)["state"] == "RUNNING"
