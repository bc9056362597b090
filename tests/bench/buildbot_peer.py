"""Buildbot's side of the coordinator benchmark. It needs Debian's buildbot and buildbot-worker (3.7).

Use it from /usr/bin/python3 inside `bwrap --dev-bind / / --unshare-net --die-with-parent`.

Each measurement has a new master with the default SQLite database and one builder, whose one step is `true`. Clients
submit to the try scheduler over kept-alive PB connections: a forced build over REST is no quicker, and sendchange and
the change hook are slower and answer before the request exists. A worker counts as having the job when the master's
ping arrives, the first message of a build, ahead of startBuild and the command. SQLite is in WAL mode and Buildbot
leaves `synchronous` alone, which on Debian means FULL, so an acknowledged request has been synced.
"""

import concurrent.futures
import contextlib
import itertools
import pathlib
import select
import socket
import sqlite3
import subprocess
import time

from twisted.cred import credentials
from twisted.spread import pb

PYTHON = "/usr/bin/python3"
TIMEOUT_SECONDS = 120
WARM_UP = 2
SETTLE_SECONDS = 0.1  # This lets the master finish with one build before the next is timed.
MASTER_CONFIG = """
from buildbot.plugins import schedulers, steps, util, worker
factory = util.BuildFactory([steps.ShellCommand(command=["true"])])
BuildmasterConfig = dict(
    buildbotNetUsageData=None,
    collapseRequests=False,
    protocols=dict(pb=dict(port="tcp:{port}:interface=127.0.0.1")),
    workers=[worker.Worker("bench", "bench")],
    builders=[util.BuilderConfig(name="bench", workernames=["bench"], factory=factory)],
    schedulers=[schedulers.Try_Userpass(name="try", builderNames=["bench"], userpass=[("client", "client")],
                                        port="tcp:{port}:interface=127.0.0.1")])
"""
# This is the stock worker, except that it also prints the time of each ping.
WORKER_SCRIPT = """
import sys, time
from buildbot_worker import pb
from twisted.internet import reactor
original = pb.BotPb.remote_print
def remote_print(self, message):
    if message == "ping":
        print(time.monotonic(), flush=True)
    return original(self, message)
pb.BotPb.remote_print = remote_print
service = pb.Worker("127.0.0.1", int(sys.argv[1]), "bench", "bench", sys.argv[2], keepalive=600)
reactor.callWhenRunning(service.startService)
reactor.run()
"""


class TryClient:
    """One logged-in PB connection. It is its own blocking transport, so the benchmark needs no reactor."""

    disconnecting = False

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unsent = []
        factory = pb.PBClientFactory()
        self.broker = factory.buildProtocol(None)
        self.broker.makeConnection(self)
        self.scheduler = self._result(factory.login(credentials.UsernamePassword(b"client", b"client")))

    def write(self, data):
        self.unsent.append(data)

    def close(self):
        self.socket.close()

    def submit(self, number):
        self._result(self.scheduler.callRemote("try", "main", f"{number:040x}", (0, ""), "", "", ["bench"]))

    def _result(self, deferred):
        results, failures = [], []
        deferred.addCallbacks(results.append, failures.append)
        while not results:
            assert not failures, failures[0]
            data, self.unsent = b"".join(self.unsent), []
            self.socket.sendall(data)
            data = self.socket.recv(65536)
            assert data, "the master closed the connection"
            self.broker.dataReceived(data)
        return results[0]


class Buildbot:
    def __init__(self, directory):
        self.directory = pathlib.Path(directory).resolve()
        self.log = self.directory / "output.log"
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.directory), "LANG": "C.UTF-8"}
        self.numbers = itertools.count(1)
        self.processes = []

    def __enter__(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        self._start_master()
        return self

    def __exit__(self, *_):
        self._stop()

    def version(self):
        return self._buildbot("--version").splitlines()[0].split()[-1]

    def dispatch_seconds(self, count):
        """Returns, for each of `count` builds, the time from just before its submission until an idle worker has it."""
        self._reset()
        (self.directory / "worker").mkdir(exist_ok=True)
        worker = self._start("-c", WORKER_SCRIPT, self.port, self.directory / "worker", stdout=subprocess.PIPE)
        self._wait_until(lambda: self._count("connected_workers"), "the worker")
        times = []
        with contextlib.closing(TryClient(self.port)) as client:
            for done in range(1, WARM_UP + count + 1):
                time.sleep(SETTLE_SECONDS)
                start = time.monotonic()
                client.submit(next(self.numbers))
                assert select.select([worker.stdout], [], [], TIMEOUT_SECONDS)[0], "the worker got no job"
                times.append(float(worker.stdout.readline()) - start)
                self._wait_until(lambda: self._count("buildsets WHERE complete") == done, "the build")
        assert all(seconds > 0 for seconds in times), "a ping came that belongs to no submission"
        assert self._count("builds WHERE results = 0") == len(times), "a build failed"
        return times[WARM_UP:]

    def submissions_per_second(self, clients, seconds):
        """Returns committed requests a second, with no worker. Those in flight at the end count, with their time."""
        def submit_until_deadline(client):
            acknowledged = 0
            while time.monotonic() < start + seconds:
                client.submit(next(self.numbers))
                acknowledged += 1
            return acknowledged

        self._reset()
        with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor(clients) as pool:
            connections = [stack.enter_context(contextlib.closing(TryClient(self.port))) for _ in range(clients)]
            for _ in range(WARM_UP):
                connections[0].submit(next(self.numbers))
            start = time.monotonic()
            acknowledged = sum(pool.map(submit_until_deadline, connections))
            elapsed = time.monotonic() - start
        assert self._count("buildrequests") == WARM_UP + acknowledged, "an acknowledged request is not in the database"
        return acknowledged / elapsed

    def _buildbot(self, *arguments):
        return subprocess.run([PYTHON, "/usr/bin/buildbot", *arguments], env=self.environment, timeout=TIMEOUT_SECONDS,
                              stdout=subprocess.PIPE, text=True, check=True).stdout

    def _start(self, *arguments, stdout=None):
        with open(self.log, "ab") as log:
            self.processes.append(subprocess.Popen(
                [PYTHON, *map(str, arguments)], cwd=self.directory, env=self.environment, stdin=subprocess.DEVNULL,
                stdout=stdout or log, stderr=log))
        return self.processes[-1]

    def _start_master(self):
        for path in [*self.directory.glob("state.sqlite*"), *self.directory.glob("twistd.*")]:
            path.unlink()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._buildbot("create-master", "--quiet", "--force", self.directory)
        (self.directory / "master.cfg").write_text(MASTER_CONFIG.format(port=self.port))
        log = self.directory / "twistd.log"
        try:
            self._start("/usr/bin/buildbot", "start", "--nodaemon", self.directory)
            self._wait_until(lambda: log.exists() and "BuildMaster is running" in log.read_text(), "the master")
        except BaseException:
            self._stop()
            raise

    def _reset(self):
        """Replaces a master that has been measured, since its queue would slow the next measurement."""
        if self._count("buildrequests"):
            self._stop()
            self._start_master()

    def _stop(self):
        while self.processes:
            with self.processes.pop() as process:
                process.kill()

    def _count(self, rows):
        # A connection left open would spare the master the checkpoint that it makes whenever it closes its own.
        with contextlib.closing(sqlite3.connect(self.directory / "state.sqlite", TIMEOUT_SECONDS)) as database:
            return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def _wait_until(self, condition, what):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            running = all(process.poll() is None for process in self.processes)
            assert running and time.monotonic() < deadline, f"gave up waiting for {what}\n" + "\n".join(
                log.read_text()[-3000:] for log in self.directory.glob("*.log"))
            time.sleep(0.05)
