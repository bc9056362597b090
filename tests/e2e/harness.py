"""Starts the real programs for a test, and ends them by their ids afterwards."""

import contextlib
import json
import os
import pathlib
import re
import select
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("WHEELFARM_TEST_BUILD", "build") / "bin"
PYTHON = "/usr/bin/python3"
PATIENCE = int(os.environ.get("WHEELFARM_TEST_PATIENCE", 300))  # In seconds; lower it to see a failure sooner.
SAMPLE_CATALOG = '[[project]]\nname = "sample"\nlike = "sample"\ntree = "sample"\n'


def skip_or_fail(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def out_of_reach(what):
    """Skips in CI too, since nothing that could be installed would help."""
    pytest.skip(f"this test needs {what}")


def needs_cpu(*flags):
    """For a test that runs such instructions. One that only plans for them uses `on_a_haswell`."""
    if not set(flags) <= set(pathlib.Path("/proc/cpuinfo").read_text().split()):
        out_of_reach(f"a CPU with {' and '.join(flags)}")


def on_a_haswell(directory):
    """Words to put before a command, so that it finds that CPU in /proc/cpuinfo. It can then start no sandbox."""
    (directory / "cpuinfo").write_text("flags\t\t: fpu sse sse2 pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe "
                                       "popcnt aes xsave avx f16c lahf_lm abm bmi1 avx2 bmi2\n")
    return ["bwrap", "--dev-bind", "/", "/", "--ro-bind", directory / "cpuinfo", "/proc/cpuinfo"]


def with_gpu(directory, name, answer):
    """A PATH whose nvidia-smi is a stand-in."""
    program = directory / f"{name}-bin/nvidia-smi"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n{answer}\n")
    program.chmod(0o755)
    return f"{program.parent}:/usr/bin:/bin"


def toolchain(name, prefix):
    return f'[[toolchain]]\nname = "{name}"\npython = "{prefix}/bin/python"\n'


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def clean_environment(home, **more):
    for_sanitizers = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    if "TSAN_OPTIONS" in for_sanitizers:
        for_sanitizers["TZ"] = os.environ.get("TZ", "UTC")  # See tests/sanitize/run.sh.
    return {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8", **for_sanitizers, **more}


def run(argv, expect=0, timeout=PATIENCE, **options):
    result = subprocess.run([str(word) for word in argv], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            errors="replace", timeout=timeout, **options)
    assert result.returncode == expect, f"exit {result.returncode}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


def one_line(result):
    """The message of a command that failed, which must be all that it printed."""
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def processes_mentioning(text):
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command = path.read_bytes().replace(b"\0", b" ").decode(errors="replace")
        except OSError:
            continue
        if str(text) in command:
            found.append(command)
    return found


def exchange(url, headers, method="GET", body=None):
    request = urllib.request.Request(url, body, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read(), response.headers
    except urllib.error.HTTPError as error:
        return error.code, error.read(), error.headers


def http(url, method="GET", body=None, token=None):
    return exchange(url, {"Authorization": f"Bearer {token}"} if token else {}, method, body)[:2]


class Daemon:
    def __init__(self, argv, log, environment):
        self.log = log
        with open(log, "ab") as errors:
            self.process = subprocess.Popen([str(word) for word in argv], stdin=subprocess.DEVNULL, text=True,
                                            stdout=subprocess.PIPE, stderr=errors, env=environment)
        select.select([self.process.stdout], [], [], PATIENCE)
        self.ready = self.process.stdout.readline()
        assert self.ready.startswith("ready"), log.read_text()

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(PATIENCE) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Farm:
    """A coordinator whose sample is a copy in `tree`, which a test may change before it submits."""

    def __init__(self, directory, config="", catalog=SAMPLE_CATALOG, tls=False, host="127.0.0.1", variables=None,
                 worker_cores=None):
        self.worker_cores = worker_cores
        self.variables = variables or {}
        self.directory = directory
        self.home = directory / "home"
        self.home.mkdir()
        self.state = directory / "coordinator"
        self.tree = directory / "sample"
        shutil.copytree(ROOT / "deploy/sample", self.tree)
        (directory / "catalog.toml").write_text(catalog)
        no_backoff = "" if "retry_seconds" in config else "retry_seconds = 0\n"
        (directory / "coordinator.toml").write_text(f'catalogs = ["catalog.toml"]\n{no_backoff}{config}')
        self.daemons = []
        self.grpc = self.http = f"{host}:0"
        self.flags, self.ca = [], None
        if tls:
            files = json.loads(run([BIN / "wheelfarm", "admin", "certs", directory / "tls", "--host", host, "--json"],
                                   env=clean_environment(self.home)).stdout)
            self.flags = ["--tls-cert", files["cert_file"], "--tls-key", files["key_file"]]
            self.ca = pathlib.Path(files["ca_file"])
        self.start_coordinator()
        self.token = (self.state / "admin.token").read_text().strip()

    def coordinator_command(self):
        return [BIN / "wheelfarm-coordinator", "--state", self.state, "--grpc", self.grpc, "--http", self.http,
                "--config", self.directory / "coordinator.toml", *self.flags]

    def start_coordinator(self):
        self.coordinator = self._start("coordinator", self.coordinator_command(), self.variables)
        _, _, self.grpc, _, self.http = self.coordinator.ready.split()

    def worker_command(self, name, config="", state=None, token_file=None):
        (self.directory / f"{name}.toml").write_text(config)
        return [BIN / "wheelfarm-worker", "--state", state or self.directory / name, "--coordinator", self.grpc,
                "--token-file", token_file or self.state / "worker.token", "--name", name,
                "--config", self.directory / f"{name}.toml", *(["--coordinator-ca", self.ca] if self.ca else [])]

    def start_worker(self, name, config="", state=None, token_file=None, under=(), **environment):
        """`under` is a command that ends by becoming the worker."""
        if self.worker_cores and not re.search(r"^cores *=", config, re.MULTILINE):
            config = f"cores = {self.worker_cores}\n{config}"
        return self._start(name, [*under, *self.worker_command(name, config, state, token_file)], environment)

    def _start(self, name, argv, environment):
        self.daemons.append(Daemon(argv, self.directory / f"{name}.log", clean_environment(self.home, **environment)))
        return self.daemons[-1]

    def close(self):
        try:
            for daemon in reversed(self.daemons):
                daemon.stop()
        finally:
            for daemon in self.daemons:
                daemon.kill()

    def environment(self, **more):
        settings = {"WHEELFARM_COORDINATOR": self.grpc, "WHEELFARM_TOKEN": self.token,
                    "WHEELFARM_CA": str(self.ca or ""), **more}
        return clean_environment(self.home, **settings)

    def user(self, name):
        """The variable that makes a command a new submitter's."""
        return {"WHEELFARM_TOKEN": self.make_token(name, "submitter")}

    def restart(self):
        self.coordinator.stop()
        self.start_coordinator()

    def cli(self, *words, expect=0, **environment):
        return run([BIN / "wheelfarm", *words], expect, env=self.environment(**environment), cwd=self.home)

    def start_cli(self, *words):
        return subprocess.Popen([BIN / "wheelfarm", *words], env=self.environment(), cwd=self.home, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def json(self, *words, expect=0, **environment):
        return json.loads(self.cli(*words, "--json", expect=expect, **environment).stdout)

    @property
    def url(self):
        return f"{'https' if self.ca else 'http'}://{self.http}"

    def make_token(self, name, role):
        return self.json("admin", "token", name, "--role", role)["token"]

    def submit(self, *words):
        return self.cli("submit", "--sample", *words).stdout.strip()

    def job(self, job_id):
        return self.json("status", job_id)

    def log(self, job_id, *words):
        return self.cli("logs", job_id, *words).stdout

    def finish(self, job_id):
        self.log(job_id, "--follow")
        return self.job(job_id)

    def edit(self, name, old, new):
        text = (self.tree / name).read_text()
        assert old in text
        (self.tree / name).write_text(text.replace(old, new))

    def require_limits(self):
        if any(worker["unenforced"] for worker in self.json("workers")["workers"]):
            skip_or_fail("control groups that it may write to")

    def require_two_cores(self):
        if all(worker["machine"]["cores"] < 2 for worker in self.json("workers")["workers"]):
            out_of_reach("two cores")

    def append(self, name, text):
        with open(self.tree / name, "a") as file:
            file.write(text)

    def add_to_package(self, rules, *labels):
        """Adds rules beside the Python package's own, and makes the package depend on `labels`."""
        self.append("tensorflow/python/BUILD", rules)
        self.edit("tensorflow/python/BUILD", '        "ops.py",\n', f'        "ops.py", {str(list(labels))[1:-1]},\n')

    def configure_with(self, script):
        """Replaces the sample's configure, for tests that have no use for a Bazel build."""
        (self.tree / "configure").write_text(f"#!/bin/sh\n{script}\n")


def last_attempt(job):
    return job["attempts"][-1]


def action_counts(job):
    """How many actions came from the cache, and how many ran."""
    progress = last_attempt(job)["progress"]
    return int(progress["actions_cached"]), int(progress["actions_run"])


def block_with(page, words):
    """The commands on a page of the manual, as a script."""
    [block] = [text for text in (ROOT / page).read_text().split("\n\n") if text.startswith("    ") and words in text]
    return "set -e\n" + block


def needs_program(*names):
    for name in names:
        if not shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin"):
            skip_or_fail(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(argv, port):
    """Runs a server that is not ours."""
    def listens():
        assert server.poll() is None, f"{argv[0]} has ended"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([str(word) for word in argv], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens, argv[0])
            yield server
        finally:
            server.terminate()


def checks_of(report):
    return {check["name"]: check["result"] for check in report["checks"]}


def install_and_run(directory, pip_command, program, python=PYTHON, venv_flags=()):
    """Runs the farm's pip line, as printed, in a new environment, and then `program` there."""
    venv = directory / "venv"
    run([python, "-m", "venv", "--clear", *venv_flags, venv])
    environment = clean_environment(directory, PATH=f"{venv}/bin:/usr/bin:/bin", PIP_CONFIG_FILE=os.devnull,
                                    PIP_RETRIES="0", PIP_NO_CACHE_DIR="1", PIP_DISABLE_PIP_VERSION_CHECK="1")
    run(["sh", "-c", pip_command], env=environment, cwd=directory)
    return run([venv / "bin/python", "-c", program], env=environment, cwd=directory).stdout.strip()
