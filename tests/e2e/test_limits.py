"""Callers that ask too much or are stuck, and text that looks like something else."""

import contextlib
import hashlib
import os
import pathlib
import queue
import re
import socket

import grpc
import pytest

from harness import http, one_line, wait_until
from protocol import Client, FakeWorker, fake_request

HOSTILE = "a'; DROP TABLE jobs; --\"$(touch pwned)`touch pwned`\x1b]0;title\x07\r\nX-Header: 1/../../b"


def test_a_caller_over_its_rate_is_refused_and_nobody_else_is(make_farm):
    farm = make_farm(config="calls_per_second = 2")
    greedy = Client(farm.grpc, farm.make_token("greedy", "reader"))
    outcomes = [greedy.outcome("Farm/ListJobs") for _ in range(200)]
    assert outcomes[:10] == ["OK"] * 10
    assert "RESOURCE_EXHAUSTED: this caller is over the limit of 2 calls a second; slow down" in outcomes
    assert farm.submit() == "1"
    wait_until(lambda: greedy.outcome("Farm/ListJobs") == "OK", "the rate to allow another")


def start_stuck_readers(farm):
    """Returns a client and its four calls, each of which has begun to read a log that is too long for any buffer."""
    worker = FakeWorker(farm, "alpha")
    Client(farm.grpc, farm.token).call("Farm/Submit", request=fake_request(1))
    assignment = worker.sync()
    for megabyte in range(60):
        worker.call("Workers/AppendLog", attempt_id=assignment.attempt_id, offset=megabyte << 20,
                    data=os.urandom(1 << 20))
    stuck, readers = Client(farm.grpc), []
    for _ in range(4):
        readers.append(stuck.start("Farm/ReadLog", job_id=1))
        next(readers[-1])
    return stuck, readers


def start_stuck_upload(client, pieces):
    """Returns a call that has sent two bytes of a file and waits on the queue `pieces`, and the file's digest."""
    sha256 = hashlib.sha256(b"whole").hexdigest()
    pieces.put({"sha256": sha256, "data": b"wh"})
    upload = client.start("Farm/Upload", iter(pieces.get, None))
    wait_until(lambda: client.call("Farm/GetUpload", sha256=sha256).size_bytes == 2, "the upload to begin")
    return upload, sha256


def test_stuck_clients_block_nobody_else(make_farm):
    farm = make_farm(config="calls_at_once = 4\nstall_seconds = 3600")
    admin, pieces = Client(farm.grpc, farm.token), queue.Queue()
    stuck, readers = start_stuck_readers(farm)
    assert "4 calls in progress" in stuck.outcome("Farm/ListJobs")
    upload, _ = start_stuck_upload(admin, pieces)
    silent = [socket.create_connection(tuple(address.split(":"))) for address in [farm.grpc, farm.http] * 200]
    for connection in silent[1::2]:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost")

    assert http(f"http://{farm.http}/healthz")[0] == 200
    assert farm.job("1")["state"] == "RUNNING"
    assert admin.outcome("Farm/Upload", [{"data": b"another file"}]) == "OK"
    assert "4 calls in progress" in stuck.outcome("Farm/ListJobs") and not upload.done(), "they were stuck all along"
    pieces.put(None)


def can_hold_four_calls(client):
    watches = [client.start("Farm/WatchJob", job_id=1) for _ in range(4)]
    try:
        return all(next(watch).id == 1 for watch in watches)
    except grpc.RpcError:
        return False
    finally:
        for watch in watches:
            watch.cancel()


def test_stuck_clients_are_cut_off_and_release_what_they_held(make_farm):
    farm = make_farm(config="calls_at_once = 4\nstall_seconds = 3")
    admin, pieces = Client(farm.grpc, farm.token), queue.Queue()
    stuck, readers = start_stuck_readers(farm)
    upload, sha256 = start_stuck_upload(admin, pieces)

    assert admin.call("Farm/Upload", [{"sha256": sha256, "data": b"whole"}]).sha256 == sha256
    assert upload.exception().code() == grpc.StatusCode.CANCELLED
    wait_until(lambda: can_hold_four_calls(stuck), "the stuck readers to be cut off")
    for reader in readers:  # A reader learns its status only after the data that it has buffered.
        with pytest.raises(grpc.RpcError, match="CANCELLED"):
            list(reader)
    pieces.put(None)


def test_idle_streams_of_reflection_count_against_their_caller(make_farm):
    farm = make_farm(config="calls_at_once = 4")
    anonymous, silence = Client(farm.grpc), queue.Queue()
    reflect = anonymous.channel.stream_stream("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    streams = [reflect(iter(silence.get, None)) for _ in range(10)]
    wait_until(lambda: sum(stream.done() for stream in streams) == 9, "the streams that block others to be cut off")
    assert farm.submit() == "1"
    for _ in streams:
        silence.put(None)
    wait_until(lambda: anonymous.outcome("Farm/ListJobs") == "OK", "the other streams to end")


def test_a_large_upload_that_is_not_allowed_is_refused_before_its_body(farm):
    with socket.create_connection(tuple(farm.http.split(":")), timeout=60) as connection:
        head = f"PUT /cache/x/cas/{'0' * 64} HTTP/1.1\r\nHost: x\r\nContent-Length: {1 << 33}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize("change, says", [
    ({"warm": ["x" * 1000] * 300}, "over the limit of 256 KiB"),
    ({"machine": {"cores": 1 << 30, "memory_mb": 1 << 60}}, "more than any machine has"),
    ({"shares": [{"cores": -5}]}, "negative"),
    ({"folder": [{"key": "k"}]}, "needs its origin"),
    ({"name": HOSTILE}, "1 to 64 letters"),
])
def test_a_worker_that_describes_itself_absurdly_is_refused(farm, change, says):
    worker = FakeWorker(farm, "alpha")
    assert says in worker.outcome("Workers/Sync", worker=worker.description | change, run_id="run")
    assert farm.json("workers")["workers"] == []


def test_a_quota_is_a_refusal_that_submits_nothing(make_farm):
    farm = make_farm(config="jobs_per_user = 2")
    (farm.home / "matrix.toml").write_text('sample = true\nisa = ["none", "sse3", "avx"]\n')
    assert "admin would have 3 jobs" in one_line(farm.cli("submit", "-f", "matrix.toml", expect=3))
    assert farm.json("jobs")["jobs"] == []


def test_text_from_users_and_workers_stays_text(farm):
    admin, worker = Client(farm.grpc, farm.token), FakeWorker(farm, "alpha")
    worker.description |= {"unenforced": [HOSTILE], "origins": [HOSTILE]}
    worker.description["machine"] |= {"gpus": [{"name": HOSTILE}], "gpu_driver": HOSTILE}
    upload = admin.call("Farm/Upload", [{"data": b"--- a\n+++ a\n@@ -0,0 +1 @@\n+x\n"}])
    patch = {"name": HOSTILE, "sha256": upload.sha256}
    admin.call("Farm/SubmitBatch", cells=[{"title": HOSTILE, "request": fake_request(n) | {"patch": [patch]}}
                                          for n in range(3)])
    worker.succeed(worker.sync())
    worker.call("Workers/FinishAttempt", attempt_id=worker.sync().attempt_id, state="FAILED", failure=HOSTILE,
                diagnosis={"cause": HOSTILE, "summary": HOSTILE, "fix": HOSTILE, "lines": [{"text": HOSTILE}]})
    worker.call("Workers/AppendLog", attempt_id=worker.sync().attempt_id, data=b"x", progress={"step": HOSTILE})
    wheel = farm.job("1")["wheel"]
    admin.call("Farm/YankWheel", wheel=wheel["id"], reason=HOSTILE + "<script>")
    admin.call("Farm/DrainWorker", name="alpha", reason=HOSTILE)
    for name, field in [("CreateToken", "name"), ("RevokeToken", "name"), ("GetWheel", "wheel"), ("ListJobs", "user"),
                        ("ListAudit", "user"), ("DrainWorker", "name"), ("GetUpload", "sha256")]:
        outcome = admin.outcome(f"Farm/{name}", **{field: HOSTILE})
        assert outcome.split(":")[0] in ("OK", "INVALID_ARGUMENT", "NOT_FOUND")
    assert worker.outcome("Workers/AppendLog", attempt_id="../../escaped", data=b"x").startswith("ABORTED")

    shown = "".join(farm.cli(*words.split()).stdout for words in (
        "jobs", "status 1", "status 2", "status 3", "status batch-1", "workers", "wheels", "admin audit"))
    assert shown.count("DROP TABLE") >= 10
    for text in (shown, farm.coordinator.log.read_text()):
        assert not set(text) & set("\x1b\x07\r") and "\nX-Header" not in text
    assert b"<script>" not in http(wheel["index_url"] + "minitf/")[1]
    assert not [path for path in farm.directory.rglob("*") if path.stem in ("pwned", "escaped")]


def peak_mb(daemon):
    return int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) >> 10


def raw_outcomes(farm, method, message, count, token=None, **options):
    """Each call has a connection of its own, and all are made at once."""
    clients = [Client(farm.grpc, token) for _ in range(count)]
    calls = [client.channel.unary_stream(method)(message, metadata=client.metadata, **options) for client in clients]
    for call in calls:
        with contextlib.suppress(grpc.RpcError):
            list(call)
    return {f"{call.code().name}: {call.details()}" for call in calls}


EMPTY_CELLS = b"\x0a\x02\x12\x00" * (15 << 18)
UNKNOWN_FIELDS = b"\x7a\x00" * (15 << 19)
ONE_TEXT = b"\x0a\x80\x80\xc0\x07" + b"x" * (15 << 20)


@pytest.mark.parametrize("method, message, refusal", [
    ("wheelfarm.v1.Farm/SubmitBatch", EMPTY_CELLS, "UNAUTHENTICATED"),
    ("wheelfarm.v1.Workers/Sync", EMPTY_CELLS, "UNAUTHENTICATED"),
    ("wheelfarm.v1.Farm/Plan", EMPTY_CELLS, "over the limit of 128 KiB"),
    ("grpc.health.v1.Health/Check", ONE_TEXT, "over the limit of 128 KiB"),
    ("grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", UNKNOWN_FIELDS, "over the limit of 16 KiB"),
    ("no.such/Method", ONE_TEXT, "UNIMPLEMENTED"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_twenty_large_messages_without_a_token_cost_under_100_mb(farm, method, message, refusal):
    before = peak_mb(farm.coordinator)
    outcomes = raw_outcomes(farm, "/" + method, message, 20)
    print(method, peak_mb(farm.coordinator) - before, "MB", outcomes)
    assert peak_mb(farm.coordinator) - before < 100
    # On a busy machine, a call may take so long to arrive that it is cut off for the others' sake.
    assert all(refusal in outcome or outcome.startswith("CANCELLED") for outcome in outcomes)
    assert any(refusal in outcome for outcome in outcomes) and farm.submit() == "1"


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_refused_before_it_is_inflated(farm, compression):
    before = peak_mb(farm.coordinator)
    [outcome] = raw_outcomes(farm, "/grpc.health.v1.Health/Check", bytes(150 << 20), 1, compression=compression)
    assert outcome.startswith("UNIMPLEMENTED") and peak_mb(farm.coordinator) - before < 100


def test_forms_that_never_end_cost_under_100_mb_and_keep_nobody_from_signing_in(farm):
    before = peak_mb(farm.coordinator)
    head = ("POST /sign-in HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-www-form-urlencoded\r\n"
            f"Content-Length: {1 << 20}\r\n\r\ntoken=")
    with contextlib.ExitStack() as stack:
        for _ in range(150):
            connection = stack.enter_context(socket.create_connection(tuple(farm.http.split(":")), timeout=60))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
            connection.sendall(head.encode() + b"x" * 1_000_000)
        assert http(f"{farm.url}/sign-in", "POST", f"token={farm.token}".encode())[0] == 200
        assert peak_mb(farm.coordinator) - before < 100


def test_a_batch_of_countless_empty_cells_is_refused_unparsed_with_a_token_too(farm):
    before = peak_mb(farm.coordinator)
    [outcome] = raw_outcomes(farm, "/wheelfarm.v1.Farm/SubmitBatch", EMPTY_CELLS, 1, farm.token)
    assert "more fields than the limit" in outcome and peak_mb(farm.coordinator) - before < 100


def test_uploads_have_a_quota_that_outlasts_a_restart_and_are_audited(make_farm):
    farm = make_farm(config='upload_mb_per_day = 5\npatchers = "*"')
    tokens = {name: farm.make_token(name, "submitter") for name in ("ann", "bob")}

    def upload(name, fill):
        return Client(farm.grpc, tokens[name]).outcome("Farm/Upload", [{"data": fill * (1 << 20)}] * 2)

    assert [upload("ann", fill) for fill in (b"a", b"a", b"a", b"b")] == ["OK"] * 4
    farm.restart()
    assert upload("ann", b"c").startswith("FAILED_PRECONDITION: ann would be over the quota of 5 MB")
    assert upload("bob", b"c") == "OK"
    assert len(list(farm.state.glob("blobs/??/*"))) == 3
    assert [entry["subject"].split(", ")[-1] for entry in farm.json("admin", "audit", "--user", "ann")["entries"]] == [
        "1.0 MB of a file", "2.0 MB", "2.0 MB"]


def test_tiny_uploads_use_up_the_quota_too(make_farm):
    farm = make_farm(config="upload_mb_per_day = 1")
    client = Client(farm.grpc, farm.token)
    outcomes = [client.outcome("Farm/Upload", [{"data": bytes([number])}]) for number in range(17)]
    assert outcomes[:16] == ["OK"] * 16 and "over the quota" in outcomes[16]


def test_text_that_would_reorder_a_line_is_shown_as_an_escape(farm):
    worker = FakeWorker(farm, "alpha")
    worker.sync()
    Client(farm.grpc, farm.token).call("Farm/DrainWorker", name="alpha", reason="disk\u202egnp.exe")
    shown = [farm.cli("workers").stdout, farm.cli("admin", "audit").stdout, farm.coordinator.log.read_text(),
             http(f"{farm.url}/workers")[1].decode()]
    assert all("disk\\u202egnp.exe" in text and "\u202e" not in text for text in shown)
