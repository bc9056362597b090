"""Starts the real programs for a test, and stops them by their process ids afterwards."""

import atexit
import contextlib
import functools
import json
import os
import pathlib
import re
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPConnection

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("WHEELFARM_TEST_BUILD", "build") / "bin"
PYTHON = "/usr/bin/python3"
# This limits every wait. Lower it to see a failure sooner.
TIMEOUT_SECONDS = int(os.environ.get("WHEELFARM_TEST_TIMEOUT", 300))
SAMPLE_CATALOG = '[[project]]\nname = "sample"\nlike = "sample"\ntree = "sample"\n'


def skip_or_fail(what):
    """Skips a test that lacks something which can be installed. In CI it fails instead, so that the gap is seen."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def skip_even_in_ci(what):
    """Skips a test that lacks something which no installation would supply."""
    pytest.skip(f"this test needs {what}")


def require_cpu(*flags):
    """Skips unless this CPU has the flags. A test that only plans for them uses `with_haswell_cpu`."""
    if not set(flags) <= set(pathlib.Path("/proc/cpuinfo").read_text().split()):
        skip_even_in_ci(f"a CPU with {' and '.join(flags)}")


def with_haswell_cpu(directory):
    """Returns a prefix that shows a command a Haswell in /proc/cpuinfo. The command can then start no sandbox."""
    (directory / "cpuinfo").write_text("flags\t\t: fpu sse sse2 pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe "
                                       "popcnt aes xsave avx f16c lahf_lm abm bmi1 avx2 bmi2\n")
    return ["bwrap", "--dev-bind", "/", "/", "--ro-bind", directory / "cpuinfo", "/proc/cpuinfo"]


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def path_with_gpu(directory, name, script):
    """Returns a PATH whose nvidia-smi runs `script`."""
    program = write_program(directory / f"{name}-bin/nvidia-smi", f"#!/bin/sh\n{script}\n")
    return f"{program.parent}:/usr/bin:/bin"


def toolchain(name, prefix):
    return f'[[toolchain]]\nname = "{name}"\npython = "{prefix}/bin/python"\n'


def wait_until(condition, what):
    """Polls `condition`, and returns its first true result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        start = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # Many conditions start a program, so polling without a longer pause would take a core from the other shards.
        time.sleep(min(0.05 + 8 * (time.monotonic() - start), 0.3))


def clean_environment(home, **more):
    for_sanitizers = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    if "TSAN_OPTIONS" in for_sanitizers:
        for_sanitizers["TZ"] = os.environ.get("TZ", "UTC")  # See tests/sanitize/run.sh.
    return {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8", **for_sanitizers, **more}


def run(argv, expect=0, timeout=TIMEOUT_SECONDS, **options):
    """Runs a command to its end, and fails unless its exit status is `expect`."""
    result = subprocess.run([str(word) for word in argv], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            errors="replace", timeout=timeout, **options)
    assert result.returncode == expect, f"exit {result.returncode}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


@contextlib.contextmanager
def running(argv, log, **options):
    """Runs a command during the block, with its standard output in `log`, and then waits for it to succeed."""
    with (open(log, "w") as output,
          subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, **options) as process):
        try:
            yield
            assert process.wait(TIMEOUT_SECONDS) == 0, log.read_text()
        finally:
            process.kill()


def one_line(result):
    """Returns the one-line message of a failed command, and fails if the command printed anything else."""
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


def processes_in_sandboxes(state):
    """Returns the commands in the sandboxes of the worker under `state`, leaving out other shards' builds."""
    # A mount is listed by its path within its own file system, which may lack the first directories.
    own = "/".join(state.parts[-3:]) + "/"
    found = []
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if own in (process / "mountinfo").read_text(errors="replace"):
                found.append((process / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace"))
    return found


def runs_bazel(state):
    return any("workspace_directory=/build/src" in command for command in processes_in_sandboxes(state))


def http_with_headers(url, headers, method="GET", body=None):
    request = urllib.request.Request(url, body, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read(), response.headers
    except urllib.error.HTTPError as error:
        return error.code, error.read(), error.headers


def http(url, method="GET", body=None, token=None):
    return http_with_headers(url, {"Authorization": f"Bearer {token}"} if token else {}, method, body)[:2]


def visit(farm, path, form=None, **headers):
    """Gets a page or posts a form, and does not follow a redirect."""
    connection = HTTPConnection(farm.http)
    connection.request("GET" if form is None else "POST", path, form and urllib.parse.urlencode(form),
                       {"Content-Type": "application/x-www-form-urlencoded", **headers})
    response = connection.getresponse()
    return response.status, response.read().decode(), response.headers


class Daemon:
    """A coordinator or a worker. The constructor returns once the program has said that it is ready."""

    def __init__(self, argv, log, environment):
        self.log = log
        with open(log, "ab") as errors:
            self.process = subprocess.Popen([str(word) for word in argv], stdin=subprocess.DEVNULL, text=True,
                                            stdout=subprocess.PIPE, stderr=errors, env=environment)
        select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)
        self.ready = self.process.stdout.readline()
        assert self.ready.startswith("ready"), log.read_text()

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(TIMEOUT_SECONDS) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Farm:
    """A coordinator whose sample is a copy in `tree`, which a test may change before it submits."""

    def __init__(self, directory, config="", catalog=SAMPLE_CATALOG, tls=False, host="127.0.0.1", variables=None,
                 worker_cores=None, programs=BIN):
        self.programs = programs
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
        return [self.programs / "wheelfarm-coordinator", "--state", self.state, "--grpc", self.grpc,
                "--http", self.http, "--config", self.directory / "coordinator.toml", *self.flags]

    def start_coordinator(self):
        self.coordinator = self._start("coordinator", self.coordinator_command(), self.variables)
        _, _, self.grpc, _, self.http = self.coordinator.ready.split()

    def worker_command(self, name, config="", state=None, token_file=None):
        (self.directory / f"{name}.toml").write_text(config)
        return [BIN / "wheelfarm-worker", "--state", state or self.directory / name, "--coordinator", self.grpc,
                "--token-file", token_file or self.state / "worker.token", "--name", name,
                "--config", self.directory / f"{name}.toml", *(["--coordinator-ca", self.ca] if self.ca else [])]

    def start_worker(self, name, config="", state=None, token_file=None, under=(), **environment):
        """Starts a worker. `under` is a wrapper command, which must exec the worker so that signals reach it."""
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
        """Creates a submitter, and returns the environment that runs a command as that user."""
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

    def resume(self, job_id):
        """Creates /out/go in the sandbox of the job's first attempt, for a script that is waiting for that file."""
        pattern = f"**/attempts/job-{job_id}.1/build/out"
        [output] = wait_until(lambda: list(self.directory.glob(pattern)), "the sandbox")
        (output / "go").touch()

    def edit(self, name, old, new):
        text = (self.tree / name).read_text()
        assert old in text
        (self.tree / name).write_text(text.replace(old, new))

    def require_limits(self):
        if any(worker["unenforced"] for worker in self.json("workers")["workers"]):
            skip_or_fail("control groups that it may write to")

    def require_two_cores(self):
        if all(worker["machine"]["cores"] < 2 for worker in self.json("workers")["workers"]):
            skip_even_in_ci("two cores")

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
    """Returns how many actions came from the cache, and how many ran."""
    progress = last_attempt(job)["progress"]
    return int(progress["actions_cached"]), int(progress["actions_run"])


def doc_commands(page, words):
    """Returns, as a script, the block of commands on a page of the manual that contains `words`."""
    [block] = [text for text in (ROOT / page).read_text().split("\n\n") if text.startswith("    ") and words in text]
    return "set -e\n" + block


def doc_code(page, language):
    """Returns the first fenced block in that language on a page of the manual."""
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def require_program(*names):
    for name in names:
        if not shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin"):
            skip_or_fail(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(argv, port):
    """Runs a third party's server, and enters the block once it listens on `port`."""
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


@functools.cache
def template_venv():
    """Returns a virtual environment of the system's Python to copy from, which is ten times as fast as making one."""
    directory = pathlib.Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory)
    run([PYTHON, "-m", "venv", directory])
    return directory


def make_venv(venv, python, flags):
    if python != PYTHON or flags:
        run([python, "-m", "venv", "--clear", *flags, venv])
        return
    shutil.rmtree(venv, ignore_errors=True)
    run(["cp", "-a", template_venv(), venv])
    for script in venv.glob("bin/pip*"):
        script.write_text(script.read_text().replace(str(template_venv()), str(venv)))


def install_and_run(directory, pip_command, program, python=PYTHON, venv_flags=()):
    """Runs the farm's pip line, as printed, in a new environment, and then `program` there."""
    venv = directory / "venv"
    make_venv(venv, python, venv_flags)
    environment = clean_environment(directory, PATH=f"{venv}/bin:/usr/bin:/bin", PIP_CONFIG_FILE=os.devnull,
                                    PIP_RETRIES="0", PIP_NO_CACHE_DIR="1", PIP_DISABLE_PIP_VERSION_CHECK="1",
                                    PIP_COMPILE="false")
    run(["sh", "-c", pip_command], env=environment, cwd=directory)
    return run([venv / "bin/python", "-c", program], env=environment, cwd=directory).stdout.strip()
