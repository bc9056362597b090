"""Measures the cache beside nginx with WebDAV, taking turns. It needs nginx, wrk and the build in build/.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/cache.py [--seconds 3] [--rounds 3] [--million]
"""

import argparse
import contextlib
import hashlib
import http.client
import os
import pathlib
import re
import resource
import shutil
import socket
import statistics
import subprocess
import tempfile
import time

COORDINATOR = pathlib.Path(__file__).resolve().parents[2] / "build/bin/wheelfarm-coordinator"
SMALL, LARGE = 4 << 10, 16 << 20
NGINX_CONFIG = """
{user} daemon off; worker_processes auto; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
  client_max_body_size 0; client_body_buffer_size 256k;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{ listen 127.0.0.1:{port} backlog=4096; root files; dav_methods PUT; create_full_put_path on; }}
}}
"""
# Blob N is padding and then N in 16 digits, so that all the digests cost one pass over the padding. wrk sends each blob
# once, and exits when all are answered or the time is up. It asks for one request at the start that it never sends.
PUT_SCRIPT = """
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanos; } instant; int clock_gettime(int, instant*); void _exit(int);")
local function now()
  local time = ffi.new("instant")
  ffi.C.clock_gettime(1, time)
  return tonumber(time.seconds) + tonumber(time.nanos) / 1e9
end
local hashes, middle, wanted, start
local sent, answered = -1, 0
function init(args)
  hashes, wanted = io.open(args[1]):read("*a"), tonumber(args[3])
  middle = " HTTP/1.1\\r\\nHost: x\\r\\nAuthorization: " .. wrk.headers["Authorization"] .. "\\r\\nContent-Length: "
      .. args[2] .. "\\r\\n\\r\\n" .. string.rep("x", tonumber(args[2]) - 16)
end
function request()
  local n = math.max(sent, 0)
  sent = sent + 1
  if n == 0 then start = now() end
  return "PUT /cache/bench/cas/" .. hashes:sub(n * 64 + 1, n * 64 + 64) .. middle .. string.format("%016d", n)
end
function response(status)
  answered = answered + 1
  if status >= 300 or answered == wanted then
    print(status >= 300 and "Non-2xx: " .. status or "Requests/sec: " .. answered / (now() - start))
    io.flush()
    ffi.C._exit(0)
  end
end
"""


class Server:
    token = ""

    def call(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            assert response.status < 300, response.status
            return response.read()

    def wrk(self, connections, seconds, path, *more):
        output = subprocess.run(
            ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-H",
             f"Authorization: Bearer {self.token}", f"http://127.0.0.1:{self.port}{path}", *map(str, more)],
            capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        return float(re.search(r"Requests/sec: +([\d.]+)", output)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


class Coordinator(Server):
    def __init__(self, directory):
        start = time.perf_counter()
        (directory / "config.toml").write_text("cache_mb = 20000\n")
        self.process = subprocess.Popen(
            [COORDINATOR, "--state", directory / "state", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0",
             "--config", directory / "config.toml"], stdout=subprocess.PIPE, text=True)
        self.port = int(re.search(r"http \S+:(\d+)", self.process.stdout.readline())[1])
        self.start_seconds = time.perf_counter() - start
        self.token = (directory / "state/admin.token").read_text().strip()

    def peak_mb(self):
        return int(re.search(r"VmHWM:\s+(\d+)", pathlib.Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


class Nginx(Server):
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        user = "user root;" if os.geteuid() == 0 else ""
        (directory / "nginx.conf").write_text(NGINX_CONFIG.format(user=user, port=self.port))
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        self.process = subprocess.Popen([program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"])
        while self.process.poll() is None:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("nginx did not start")


def blob(size, number):
    return b"x" * (size - 16) + b"%016d" % number


def path_of(body):
    return "/cache/bench/cas/" + hashlib.sha256(body).hexdigest()


def get_rate(server, size, connections, seconds):
    server.call("PUT", path_of(blob(size, 0)), blob(size, 0))
    return server.wrk(connections, seconds, path_of(blob(size, 0)))


def put_rate(server, directory, size, connections, count):
    padding = hashlib.sha256(blob(size, 0)[:-16])
    with open(directory / "hashes", "w") as hashes:
        for number in range(2 * count if size == LARGE else count + 100 * connections):
            digest = padding.copy()
            digest.update(b"%016d" % number)
            hashes.write(digest.hexdigest())
    (directory / "put.lua").write_text(PUT_SCRIPT)
    rate = server.wrk(connections, 900, "/", "-s", directory / "put.lua", "--", directory / "hashes", size, count)
    assert server.call("GET", path_of(blob(size, 1))) == blob(size, 1)
    return rate


def compare(root, name, scale, rounds, measure):
    rates = {Coordinator: [], Nginx: []}
    for turn in range(rounds):
        for kind in list(rates)[::-1 if turn % 2 else 1]:
            # Nothing is deleted before the end, since ext4 is slow to make files just after it has removed many.
            directory = pathlib.Path(tempfile.mkdtemp(dir=root))
            with kind(directory) as server:
                rates[kind].append(measure(server, directory) * scale)
            for path in directory.rglob("*"):
                if path.stat().st_size >= LARGE:
                    os.truncate(path, 0)
    ours, peers = rates.values()
    ratios = [one / other for one, other in zip(ours, peers)]
    print(f"{name:40} {statistics.median(ours):10,.0f} {statistics.median(peers):10,.0f}   "
          f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def many_connections(root, seconds):
    directory = pathlib.Path(tempfile.mkdtemp(dir=root))
    with Coordinator(directory) as server:
        get_rate(server, SMALL, 2000, seconds)
        put_rate(server, directory, SMALL, 2000, 10_000)
        print(f"{'2,000 connections, no error: peak MB':40} {server.peak_mb():10,.0f}", flush=True)


def million_entries(root):
    directory = pathlib.Path(tempfile.mkdtemp(dir=root))
    with Coordinator(directory) as server:
        empty_seconds, empty_mb = server.start_seconds, server.peak_mb()
        put_rate(server, directory, 64, 100, 1_000_000)
        server.process.kill()
    with Coordinator(directory) as server:
        assert server.call("GET", path_of(blob(64, 999_000))) == blob(64, 999_000)
        print(f"{'start, no entries: ms':40} {empty_seconds * 1000:10,.0f}\n{'  peak MB':40} {empty_mb:10,.0f}")
        print(f"{'start after a kill, 1,000,000: ms':40} {server.start_seconds * 1000:10,.0f}")
        print(f"{'  peak MB':40} {server.peak_mb():10,.0f}", flush=True)


def main(root):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=3, help="about how long each run takes")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each server; the table gives medians")
    parser.add_argument("--million", action="store_true", help="also time a start with a million entries (4 GB)")
    parser.add_argument("--only", default="", help="compare only the rows whose names hold this text")
    flags = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    seconds = flags.seconds
    print(f"{'':40} {'Wheelfarm':>10} {'nginx':>10}   ratio", flush=True)
    for name, scale, measure in [
        ("GET 4 KiB, 100 connections: requests/s", 1, lambda server, _: get_rate(server, SMALL, 100, seconds)),
        ("GET 16 MiB, 8 connections: MB/s", LARGE / 1e6, lambda server, _: get_rate(server, LARGE, 8, seconds)),
        ("PUT 4 KiB, 100 connections: requests/s", 1, lambda *site: put_rate(*site, SMALL, 100, 10_000 * seconds)),
        ("PUT 16 MiB, 8 connections: MB/s", LARGE / 1e6, lambda *site: put_rate(*site, LARGE, 8, 40 * seconds)),
    ]:
        if flags.only in name:
            compare(root, name, scale, flags.rounds, measure)
    many_connections(root, seconds)
    if flags.million:
        million_entries(root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(pathlib.Path(name))
