"""Tokens, what they allow, the audit log, and TLS."""

import shlex
import ssl
import urllib.request

import grpc
import pytest

from harness import BIN, PYTHON, clean_environment, free_port, install_and_run, one_line, run, wait_until
from protocol import Client, FakeWorker, fake_request, methods

PATCH = "--- a/new.txt\n+++ b/new.txt\n@@ -0,0 +1 @@\n+new\n"


def audit_entries(farm, *words):
    return [(entry["user"], entry["action"], entry["subject"], entry["outcome"])
            for entry in reversed(farm.json("admin", "audit", *words)["entries"])]


def test_a_shared_job_is_cancelled_by_its_last_requester_and_each_action_is_audited(farm):
    ann, bob, cy = (farm.user(name) for name in ("ann", "bob", "cy"))
    farm.cli("submit", "--sample", **ann)
    assert "number 1 in the queue" in farm.cli("submit", "--sample", "--priority", "High", **bob).stderr
    assert "by ann and bob (high priority)" in farm.cli("status", "1").stdout
    assert [len(farm.json("jobs", "--user", name)["jobs"]) for name in ("bob", "cy")] == [1, 0]

    assert "cy did not ask for job 1" in one_line(farm.cli("cancel", "1", expect=4, **cy))
    assert farm.cli("cancel", "1", **bob).stdout == "job 1 goes on without you, for ann\n"
    assert farm.cli("cancel", "1", **ann).stdout == "job 1 is cancelled\n"
    farm.cli("admin", "yank", "nothing\x1b[2J", expect=2)
    farm.coordinator.kill()
    farm.start_coordinator()

    assert audit_entries(farm)[2:-1] == [
        ("admin", "make token", "cy, submitter", "done"), ("ann", "submit", "job 1", "done"),
        ("bob", "join", "job 1", "done"), ("bob", "withdraw", "job 1", "done"), ("ann", "cancel", "job 1", "done")]
    assert "no wheel has the id" in audit_entries(farm)[-1][3]
    assert len(audit_entries(farm, "--user", "ann")) == 2
    table = farm.cli("admin", "audit").stdout
    assert "127.0.0.1" in table and "\x1b" not in table


def test_a_batch_is_its_submitters_to_cancel_and_spares_what_others_want(farm):
    ann, bob = (farm.user(name) for name in ("ann", "bob"))
    (farm.home / "matrix.toml").write_text('sample = true\nisa = ["none", "sse3", "avx"]\n')
    farm.cli("submit", "-f", "matrix.toml", **ann)
    farm.cli("submit", "--sample", "--isa", "sse3", **bob)
    assert "batch-1 is ann's" in one_line(farm.cli("cancel", "batch-1", expect=4, **bob))
    farm.cli("cancel", "batch-1", **ann)
    assert [cell["state"] for cell in farm.json("status", "batch-1")["cells"]] == ["CANCELLED", "WAITING", "CANCELLED"]
    assert farm.json("cancel", "2", "--everyone")["state"] == "CANCELLED"


def test_a_revoked_token_stops_at_once_and_no_token_is_stored_or_logged(farm):
    secrets = {name: farm.make_token(name, role) for name, role in [("ann", "submitter"), ("node", "worker")]}
    (farm.directory / "node.token").write_text(secrets["node"])
    farm.configure_with("sleep 1000")
    worker = farm.start_worker("alpha", token_file=farm.directory / "node.token")
    farm.cli("submit", "--sample", WHEELFARM_TOKEN=secrets["ann"])
    wait_until(lambda: "configure" in farm.log("1"), "the build to start")
    watch = Client(farm.grpc, secrets["ann"]).start("Farm/WatchJob", job_id=1)
    next(watch)

    assert farm.cli("admin", "revoke", secrets["ann"]).stdout == "the token 'ann' is revoked\n"
    farm.cli("admin", "revoke", "node")
    for mistake in (["token", farm.token, "--role", "reader"], ["revoke", secrets["node"]], ["pin", farm.token]):
        farm.cli("admin", *mistake, expect=2)

    with pytest.raises(grpc.RpcError, match="CANCELLED"):
        list(watch)
    assert "revoked" in one_line(farm.cli("jobs", expect=4, WHEELFARM_TOKEN=secrets["ann"]))
    assert worker.process.wait(60) == 4
    assert farm.job("1")["attempts"][0]["failure"] == "the worker's token was revoked"
    assert [token["name"] for token in farm.json("admin", "tokens")["tokens"]] == ["admin", "worker"]
    assert "no token is named" in one_line(farm.cli("admin", "revoke", "ann", expect=2))
    secrets |= {"admin": farm.token, "key": (farm.directory / "alpha/key").read_text().strip()}
    for path in [*farm.state.rglob("*"), *farm.directory.glob("*.log")]:
        if path.is_file() and path.suffix != ".token":
            assert not [name for name, secret in secrets.items() if secret.encode() in path.read_bytes()], path


def test_a_worker_can_report_only_on_its_own_attempt(farm):
    Client(farm.grpc, farm.token).call("Farm/Submit", request=fake_request(1))
    owner, other = FakeWorker(farm, "owner"), FakeWorker(farm, "owner")
    assignment = owner.sync()
    other.description["id"] = farm.json("workers")["workers"][0]["id"]
    assert other.sync() is None
    about_attempts = [name for name, (_, request, _) in methods().items()
                      if "attempt_id" in request.DESCRIPTOR.fields_by_name]
    assert len(about_attempts) >= 8
    for name in about_attempts:
        assert other.outcome(name, attempt_id=assignment.attempt_id).startswith("PERMISSION_DENIED"), name
    for name in ("Workers/UploadWheel", "Workers/UploadLayer"):
        assert other.outcome(name, [{"data": b"x"}]).startswith("ABORTED")
    owner.succeed(assignment)
    assert farm.job("1")["state"] == "SUCCEEDED"


def test_a_submitter_builds_only_listed_sources_and_sends_code_only_if_named(make_farm, web_server):
    farm = make_farm(config=f'sources = "http://{web_server.address}/lab"\npatchers = ["ann"]')
    ann, bob = (farm.user(name) for name in ("ann", "bob"))
    (farm.home / "fix.patch").write_text(PATCH)
    farm.cli("submit", "--sample", "--patch", "fix.patch", **ann)
    farm.cli("cancel", "1", **ann)
    for words in (["submit", "--sample", "--patch", "fix.patch"], ["submit", "--sample", "--source", farm.tree],
                  ["submit", "--sample", "--bazel-flag=--copt=-g"]):
        assert "bob may not send" in one_line(farm.cli(*words, expect=4, **bob))
    farm.cli("share", "1", **ann)
    assert "bob may not send" in one_line(farm.cli("retry", "1", expect=4, **bob))

    def submit_from(path, expect):
        url = f"http://{web_server.address}{path}"
        return farm.cli("submit", "--sample", "--source", url, "--ref", "main", expect=expect, **ann)

    assert "`sources`" in one_line(submit_from("/other/tf.git", 4))
    assert not web_server.requested
    assert "no branch or tag" in one_line(submit_from("/lab/tf.git", 3))
    assert web_server.requested


def test_a_private_farm_with_tls_builds_and_serves_pip(make_farm, fast_venv, tmp_path):
    farm = make_farm(config="private_reads = true", tls=True)
    farm.start_worker("alpha", fast_venv)
    wheel = farm.json("build", "--sample")["wheel"]
    assert "did not always answer" not in farm.log("1") and any((farm.state / "cache").glob("*/*"))
    assert wheel["index_url"].startswith("https://")

    pip_line = f"{wheel['pip_command']} --no-input --cert {shlex.quote(str(farm.ca))}"
    with pytest.raises(AssertionError, match="exit [12]"):
        install_and_run(tmp_path, pip_line, "")
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login ann password {farm.make_token('ann', 'reader')}\n")
    assert install_and_run(tmp_path, pip_line, "import minitf; print(minitf.__name__)", PYTHON) == "minitf"

    assert "private" in one_line(farm.cli("wheels", expect=4, WHEELFARM_TOKEN=""))
    assert "WHEELFARM_CA" in one_line(farm.cli("wheels", expect=4, WHEELFARM_CA=""))
    farm.cli("admin", "certs", tmp_path / "other")
    assert "TLS failed" in one_line(farm.cli("wheels", expect=4, WHEELFARM_CA=str(tmp_path / "other/ca.pem")))
    assert "no certificate" in one_line(farm.cli("wheels", expect=2, WHEELFARM_CA=str(tmp_path / "other/ca.key")))


def test_a_certificate_is_renewed_under_the_same_ca_and_keeps_its_names(make_farm, tmp_path):
    farm = make_farm(tls=True)
    port = farm.grpc.split(":")[1]
    farm.grpc, farm.http = f"0.0.0.0:{port}", "0.0.0.0:0"
    saved = tmp_path / "as-windows-saves-it.pem"
    saved.write_text(farm.ca.read_text(), encoding="utf-16", newline="\r\n")

    def restart_and_connect(expect):
        farm.coordinator.stop()
        farm.start_coordinator()
        return farm.cli("jobs", expect=expect, WHEELFARM_COORDINATOR=f"127.0.0.2:{port}", WHEELFARM_CA=str(saved))

    assert "not for 127.0.0.2" in one_line(restart_and_connect(4))
    farm.cli("admin", "certs", farm.ca.parent, "--host", "127.0.0.2,Head.Lab.Example:7070")
    assert "kept the CA" in farm.cli("admin", "certs", farm.ca.parent).stderr
    restart_and_connect(0)
    strict = ssl.create_default_context(cafile=farm.ca)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    url = f"https://127.0.0.2:{farm.http.split(':')[1]}/healthz"
    assert urllib.request.urlopen(url, context=strict).read() == b"ok\n"
    assert {path.stat().st_mode & 0o777 for path in farm.ca.parent.glob("*.key")} == {0o600}


@pytest.mark.parametrize("flags, says", [
    (["--grpc", "0.0.0.0:0"], "--insecure"),
    (["--http", "0.0.0.0:0"], "--insecure"),
    (["--tls-cert", "tls/coordinator.pem"], "--tls-key"),
    (["--tls-cert", "tls/coordinator.pem", "--tls-key", "tls/ca.key"], "is not the key of"),
    (["--tls-cert", "tls/coordinator.key", "--tls-key", "tls/coordinator.pem"], "holds no certificate"),
])
def test_a_coordinator_that_would_not_be_safe_does_not_start(tmp_path, flags, says):
    run([BIN / "wheelfarm", "admin", "certs", "tls"], cwd=tmp_path, env=clean_environment(tmp_path))
    assert says in one_line(run([BIN / "wheelfarm-coordinator", "--state", "state", *flags], 2, cwd=tmp_path))
    assert not (tmp_path / "state").exists()


def test_listening_beyond_loopback_without_tls_takes_a_flag(farm):
    farm.coordinator.stop()
    farm.grpc, farm.flags = f"0.0.0.0:{free_port()}", ["--insecure"]
    farm.start_coordinator()
    assert farm.json("jobs")["jobs"] == []
    assert "unencrypted" in farm.coordinator.log.read_text()
