"""Each mistake gets one line that names the fix, and the right exit status."""

import contextlib
import hashlib
import socket
import sqlite3

import pytest

from harness import BIN, Farm, clean_environment, http, one_line, run


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with contextlib.closing(Farm(tmp_path_factory.mktemp("farm"))) as shared:
        yield shared
        assert shared.json("jobs")["jobs"] == []


@pytest.mark.parametrize("words, status, says", [
    ([], 2, "give one of build, submit"),
    (["bulid"], 2, "'bulid' is not a command"),
    (["build", "--nope"], 2, "wheelfarm build --help"),
    (["build"], 2, "give --tf VERSION, --for MACHINE, or --sample"),
    (["build", "--tf", "soon"], 2, "such as 2.15"),
    (["build", "--tf", "2.8\n\x1b[31m\udcff"], 2, "cannot read --tf '2.8 ?[31m?'"),
    (["build", "--sample", "--caps", "8"], 2, "such as 8.0"),
    (["build", "--sample", "--tf", "2.8", "--tf", "2.17"], 2, "--tf"),
    (["submit", "-f", "matrix.toml", "--tf", "2.8"], 2, "move --tf there"),
    (["build", "--sample", "--isa", "avx3"], 2, "avx2"),
    (["build", "--sample", "-o", "/dev/null/dist"], 2, "give -o a writable directory"),
    (["submit", "--tf", "9.9"], 3, "2.22"),
    (["submit", "--tf", "2.8", "--cuda", "11.2", "--caps", "9.0"], 3, "works: --tf 2.8 --cuda 11.8 --caps 9.0"),
    (["status", "99"], 2, "there is no job 99; 'wheelfarm jobs'"),
    (["logs", "99", "-f"], 2, "there is no job 99"),
    (["cancel", "abc"], 2, "'abc' is not a job id"),
    (["get", "x' OR '1'='1"], 2, "'wheelfarm wheels' lists them"),
    (["jobs", "--state", "done"], 2, "succeeded"),
    (["jobs", "--page", "two"], 2, "not a page token"),
    (["jobs", "--coordinator", "http://head"], 2, "HOST:PORT"),
    (["jobs", "--coordinator", "127.0.0.1:1"], 4, "cannot reach a coordinator at 127.0.0.1:1"),
    (["logs", "1", "-f", "--coordinator", "127.0.0.1:1"], 4, "cannot reach a coordinator"),
])
def test_a_mistaken_command(farm, words, status, says):
    assert says in one_line(farm.cli(*words, expect=status))


def test_the_http_port_in_place_of_the_grpc_port(farm):
    assert "--grpc address" in one_line(farm.cli("jobs", "--coordinator", farm.http, expect=4))


@pytest.mark.parametrize("token, says", [("", "needs a token"), ("wf_wrong", "does not know this token"),
                                         ("two words", "does not hold a token")])
def test_a_wrong_token(farm, token, says):
    message = one_line(farm.cli("submit", "--sample", expect=4, WHEELFARM_TOKEN=token))
    assert says in message and "WHEELFARM_TOKEN" in message


def test_settings_as_windows_saves_them(farm, tmp_path):
    (tmp_path / "token").write_text(farm.token + "\r\n", encoding="utf-16")
    config = tmp_path / ".config/wheelfarm/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'coordinator = "{farm.grpc}"\r\ntoken_file = "~/token"\r\n', encoding="utf-8-sig")

    cancelled = run([BIN / "wheelfarm", "cancel", "99"], 2, env=clean_environment(tmp_path))

    assert "there is no job 99" in one_line(cancelled)
    assert not (tmp_path / ".local").exists()


@pytest.mark.parametrize("flag, other", [("--grpc", "--http"), ("--http", "--grpc")])
def test_a_busy_port(farm, tmp_path, flag, other):
    for address in (farm.grpc, farm.http):
        argv = [BIN / "wheelfarm-coordinator", "--state", tmp_path, flag, address, other, "127.0.0.1:0"]
        message = one_line(run(argv, 2))
        assert f"cannot listen on {address}" in message and f"choose another with {flag}" in message


def test_a_state_in_use_or_from_the_future(farm, tmp_path):
    assert "another process is using" in one_line(run([BIN / "wheelfarm-coordinator", "--state", farm.state], 2))
    with contextlib.closing(sqlite3.connect(tmp_path / "farm.db")) as database:
        database.execute("PRAGMA user_version = 999")
    before = (tmp_path / "farm.db").read_bytes()
    assert "run the newer coordinator" in one_line(run([BIN / "wheelfarm-coordinator", "--state", tmp_path], 3))
    assert (tmp_path / "farm.db").read_bytes() == before


@pytest.mark.parametrize("config, says", [
    ("core = 2", "line 1: unknown key 'core'; the keys here are allowed_hosts, ca_file, cores,"),
    ("proxy = 'socks5://me:secret@gate'", "proxy must look like http://HOST:PORT"),
    ("allowed_hosts = 'https://a.test/'", "with no scheme or port"),
    ("cores = 2\nmemory_mb = 'lots'", "line 2: memory_mb must be a whole number"),
    ("[toolchain]\nname = 'a'", "[[toolchain]]"),
    ("[[toolchain]]\nname = 'a'\npython = '/nowhere/bin/python'", '"/nowhere/bin/python" does not work'),
])
def test_a_mistaken_worker_config(farm, config, says):
    assert says in one_line(run(farm.worker_command("alpha", config), 2))


def test_a_worker_that_cannot_join(farm, tmp_path):
    assert "worker.token" in one_line(run(farm.worker_command("alpha", token_file=farm.state / "admin.token"), 4))
    assert "No such file" in one_line(run(farm.worker_command("alpha", token_file=tmp_path / "none"), 2))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        elsewhere = "127.0.0.1:%d" % unused.getsockname()[1]
        argv = [elsewhere if word == farm.grpc else word for word in farm.worker_command("alpha")]
        assert f"cannot reach a coordinator at {elsewhere}" in one_line(run(argv, 4))


def test_a_worker_without_a_sandbox(farm):
    assert "apt install bubblewrap" in one_line(run(farm.worker_command("alpha"), 1, env={"PATH": "/nonexistent"}))
    no_namespaces = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    assert "user namespaces" in one_line(run(no_namespaces + farm.worker_command("alpha"), 1))


def test_the_cache_takes_only_true_blobs_from_those_with_a_token(farm):
    url = f"http://{farm.http}/cache/mine/cas/{hashlib.sha256(b'bytes').hexdigest()}"
    assert http(url, "PUT", b"bytes")[0] == 401
    assert http(url, "PUT", b"bytes", (farm.state / "worker.token").read_text().strip())[0] == 403
    assert http(url, "PUT", b"other", farm.token)[0] == 400
    assert http(url, token=farm.token)[0] == 404
    assert http(url, "PUT", b"bytes", farm.token)[0] == 200
    assert http(url, token=farm.token) == (200, b"bytes")
    assert http(url)[0] == 401
    assert http(url.replace("mine", "%2e%2e"), token=farm.token)[0] == 400
    assert http(f"http://{farm.http}/healthz") == (200, b"ok\n")
