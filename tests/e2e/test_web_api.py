"""What other programs get: JSON, events, metrics, the webhook, and a generated client."""

import hashlib
import hmac
import http.client
import http.server
import json
import shutil
import subprocess
import threading
import urllib.parse

import pytest

from fake_tools import pause_builds
from harness import (PYTHON, ROOT, TIMEOUT_SECONDS, doc_commands, http as get, http_with_headers, require_program,
                     running, wait_until)
from machines import NEW_LSCPU, nvidia_smi
from protocol import ALL_ORIGINS, Client, FakeWorker, fake_request


def api(farm, path, expect=200):
    status, body = get(f"{farm.url}/api/v1/{path}", token=farm.token)
    assert status == expect, body
    return json.loads(body)


def submit(farm, number, token=None):
    return Client(farm.grpc, token or farm.token).call("Farm/Submit", request=fake_request(number)).job.id


def build(farm, worker, number, cached=0):
    submit(farm, number)
    worker.succeed(wait_until(worker.sync, "the job"), progress={"actions_cached": cached, "actions_run": 10 - cached})


def test_the_json_is_that_of_the_command_and_is_paged_and_filtered(farm):
    worker = FakeWorker(farm, "fake", origins=ALL_ORIGINS)
    for number in range(3):
        build(farm, worker, number)
    farm.cli("cancel", submit(farm, 3))
    wheel = farm.job(1)["wheel"]

    for path, words in {"jobs": ["jobs"], "jobs/2": ["status", 2], "wheels": ["wheels"], "layers": ["layers"],
                        "workers": ["workers"], "audit": ["admin", "audit"],
                        "jobs?state=cancelled,failed": ["jobs", "--state", "cancelled"],
                        "wheels?python=3.10": ["wheels", "--python", "3.10"],
                        "plan?tf=2.15&caps=RTX+4090": ["plan", "--tf", "2.15", "--caps", "RTX 4090"]}.items():
        assert api(farm, path) == farm.json(*words), path
    earlier, later = api(farm, "tokens"), farm.json("admin", "tokens")
    assert earlier["tokens"][0].pop("use_time") != later["tokens"][0].pop("use_time"), "each call uses that token"
    assert earlier == later
    first = api(farm, "jobs?python=3.9&state=succeeded,cancelled&page_size=2")
    second = api(farm, f"jobs?python=3.9&state=succeeded,cancelled&page_size=2&page_token={first['next_page_token']}")
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ["4", "3", "2", "1"]
    assert second["next_page_token"] == ""
    assert api(farm, f"wheels/{wheel['id']}") == wheel
    assert hashlib.sha256(get(f"{farm.url}/api/v1/wheels/{wheel['id']}/file")[1]).hexdigest() == wheel["file"]["sha256"]
    assert api(farm, f"wheels/{wheel['id']}/provenance")["subject"][0]["name"] == wheel["filename"]
    machine = urllib.parse.quote(NEW_LSCPU + nvidia_smi("NVIDIA A100-SXM4-40GB"))
    assert len(api(farm, f"ranking?machine={machine}")["entries"]) == 3
    assert api(farm, f"plan?tf=2.15&machine={machine}")["spec"]["caps"] == ["compute_80"]

    for path, status, words in [
            ("jobs/9", 404, "no job 9"), ("jobs/x", 404, "not an id"), ("batches/1", 404, "batch"),
            ("jobs?stat=failed", 400, "not a parameter"), ("jobs?state=done", 400, "succeeded"),
            ("jobs?page_size=many", 400, "whole number"), ("jobs?tf=1&tf=2", 400, "twice"), ("jobs?tf=%ff%00", 400, ""),
            ("jobs/1/log?attempt=2", 404, "no attempt 2"), ("jobs/1/log/search", 400, "give a text")]:
        assert words in api(farm, path, status)["message"], path
    assert api(farm, "jobs?user=%27+OR+1=1--")["jobs"] == []


def test_a_log_is_read_from_either_end(farm):
    worker = FakeWorker(farm, "fake")
    submit(farm, 1)
    worker.call("Workers/AppendLog", attempt_id=worker.sync().attempt_id, data=b"one\ntwo\nthree\n")
    for query, text, offset in [("", b"one\ntwo\nthree\n", 0), ("offset=4&limit=3", b"two", 4), ("offset=99", b"", 14),
                                ("offset=-6", b"three\n", 8), ("offset=-99&limit=0", b"", 0)]:
        _, body, headers = http_with_headers(f"{farm.url}/api/v1/jobs/1/log?{query}", {})
        assert (body, headers["Wheelfarm-Log-Offset"], headers["Wheelfarm-Log-Size"]) == (text, str(offset), "14")


class Events:
    def __init__(self, farm, query="", **headers):
        self.connection = http.client.HTTPConnection(farm.http, timeout=TIMEOUT_SECONDS)
        self.connection.request("GET", f"/api/v1/events{query}", headers=headers)
        self.response = self.connection.getresponse()

    def next(self):
        """Returns the next event's type and data, or None at the end of the stream."""
        fields = {}
        while line := self.response.readline().decode():
            if line == "\n" and fields:
                self.id = fields["id"]
                return fields["event"], json.loads(fields["data"])
            if not line.startswith((":", "\n")):
                fields.update([line.rstrip().split(": ", 1)])


def test_the_event_stream_resumes_and_ends_with_its_token(make_farm):
    farm = make_farm(config="private_reads = true")
    reader = {"Authorization": f"Bearer {farm.make_token('board', 'reader')}"}
    events, of_second = Events(farm, **reader), Events(farm, "?job_id=2", **reader)
    assert events.next() == of_second.next() == ("reset", {})
    submit(farm, 1)
    assert events.next()[1]["state"] == "WAITING"
    events.connection.close()
    worker = FakeWorker(farm, "fake")
    worker.succeed(worker.sync())
    submit(farm, 2)

    resumed = Events(farm, **reader, **{"Last-Event-ID": events.id})
    missed = [resumed.next()[1]]
    while missed[-1]["job_id"] == "1":
        missed.append(resumed.next()[1])
    assert (missed[0]["state"], missed[-2]["wheel_id"]) == ("RUNNING", farm.job(1)["wheel"]["id"])
    assert of_second.next()[1]["job_id"] == "2"
    farm.coordinator.stop()  # The open streams must not prevent this.
    farm.start_coordinator()
    after_restart = Events(farm, **reader, **{"Last-Event-ID": resumed.id})
    assert after_restart.next()[0] == "reset"
    farm.cli("admin", "revoke", "board")
    assert after_restart.next() is None


def test_streams_count_against_their_caller_alone(make_farm):
    farm = make_farm(config="calls_at_once = 4")
    streams = [Events(farm) for _ in range(5)]
    assert [stream.response.status for stream in streams] == [200] * 4 + [429]
    assert api(farm, "jobs")["jobs"] == []
    for stream in streams:
        stream.response.close()
        stream.connection.close()
    wait_until(lambda: get(farm.url)[0] == 200, "the closed streams to be noticed")


def test_metrics_pass_promtool_and_count_what_happened(farm):
    require_program("promtool")
    worker = FakeWorker(farm, "fake")
    build(farm, worker, 1)
    build(farm, worker, 2, cached=8)
    submit(farm, 3)
    submit(farm, 4)
    worker.sync()

    text = get(f"{farm.url}/metrics")[1].decode()

    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    values = {name.removeprefix("wheelfarm_"): float(value)
              for name, value in (line.split() for line in text.splitlines() if line[0] != "#")}
    assert values.items() >= {'jobs{state="running"}': 1, 'jobs{state="waiting"}': 1, 'workers{state="busy"}': 1,
                              'jobs_ended_total{state="succeeded"}': 2, "wheels": 2, "builds_total": 2,
                              'actions_total{result="cached"}': 8, 'actions_total{result="run"}': 12}.items()
    assert api(farm, "history")["all_time"]["actions_cached"] == "8"
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in values if f"`{name.split('{')[0]}`" not in documented] == []


@pytest.fixture
def receiver():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = server.status
            server.posts.append((status, body, self.headers["Wheelfarm-Signature"]))
            self.send_response(status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_webhook_gets_each_end_through_its_outage_and_a_kill(make_farm, receiver):
    farm = make_farm(config=f'[webhook]\nurl = "http://127.0.0.1:{receiver.server_port}/T0P-SECRET"\nsecret = "s3"')

    def posted(wanted):
        return [json.loads(body)["job"] for status, body, _ in receiver.posts if status == wanted]

    receiver.status = 503
    build(farm, FakeWorker(farm, "fake"), 1)
    farm.cli("cancel", submit(farm, 2))
    wait_until(lambda: posted(503), "a first try")
    farm.coordinator.kill()
    receiver.status = 200
    farm.start_coordinator()
    wait_until(lambda: len(posted(200)) == 2, "both ends")
    receiver.status = 404
    farm.cli("cancel", submit(farm, 3))
    wait_until(lambda: posted(404), "a refusal")
    receiver.status = 200
    farm.cli("cancel", submit(farm, 4))
    wait_until(lambda: len(posted(200)) == 3, "the next end")

    assert posted(200) == [farm.job(1), farm.job(2), farm.job(4)]
    for _, body, signature in receiver.posts:
        assert signature == "sha256=" + hmac.new(b"s3", body, "sha256").hexdigest()
    assert json.loads(receiver.posts[0][1])["text"].startswith("Job 1 succeeded: minitf")
    log = farm.coordinator.log.read_text()
    assert "will not hear of job 3" in log and "T0P-SECRET" not in log


def test_the_manuals_python_client_submits_and_watches(make_farm, fake_bazel, tmp_path):
    farm = make_farm(tls=True)
    pause_builds(farm)
    farm.start_worker("alpha", fake_bazel)
    commands = doc_commands("docs/api.md", "--grpc_python_out")
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/submit_and_watch.py", tmp_path / "docs")

    output, errors = tmp_path / "output", tmp_path / "errors"
    with open(errors, "w") as stderr, running(["bash", "-ec", commands.replace("python3", PYTHON)], output,
                                              stderr=stderr, env=farm.environment(), cwd=tmp_path):
        wait_until(lambda: "RUNNING build" in errors.read_text(), "the client to report the build step")
        farm.resume(1)

    assert output.read_text().strip() == farm.job(1)["wheel"]["pip_command"]
    assert "SUCCEEDED" in errors.read_text()
