"""Fixtures that the end-to-end tests share."""

import contextlib
import fcntl
import os
import pathlib
import shutil
import threading

import pytest

from browser import Browser
from fake_tools import fake_bazel_config, fast_venv_config
from harness import (BIN, PYTHON, ROOT, Farm, clean_environment, require_cpu, require_program, skip_even_in_ci, run,
                     skip_or_fail)
from repositories import commit
from web_server import LabProxy, WebServer


def pytest_sessionstart():
    if len(pathlib.Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("these tests must have no network but a loopback; start them with tests/run.sh", 2)


@pytest.fixture(scope="session")
def fetched():
    """Returns a function that gives the directory of a download of tests/fixtures.sh."""
    def prefix(name):
        path = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", "/nonexistent")) / name
        if (path / ".unserved").exists():
            skip_even_in_ci((path / ".unserved").read_text().strip())
        if not (path / ".complete").exists():
            skip_or_fail(f"{name} from tests/fixtures.sh; install micromamba, and run tests/run.sh --all")
        return path
    return prefix


@pytest.fixture(scope="session")
def cuda_version():
    nvcc = pathlib.Path("/usr/local/cuda/bin/nvcc")
    if not nvcc.exists():
        skip_or_fail("nvcc, in /usr/local/cuda")
    return run([nvcc, "--version"]).stdout.split("release ")[1].split(",")[0]


@pytest.fixture(scope="session")
def avx2_and_fma():
    require_cpu("avx2", "fma")


@pytest.fixture
def make_farm(tmp_path):
    """Returns a function that starts a farm. Its workers have two cores, so each runs one job at a time."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Farm(tmp_path, worker_cores=2, **options)))


@pytest.fixture
def farm(make_farm):
    return make_farm()


@pytest.fixture(scope="session")
def make_once(pytestconfig, tmp_path_factory):
    """Returns a function that has `make` fill a named directory, unless another shard has already done so."""
    shared = pathlib.Path(pytestconfig.getoption("shared", None) or tmp_path_factory.mktemp("shared"))

    def once(name, make):
        with open(shared / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (shared / name).exists():
                made = tmp_path_factory.mktemp(name) / "made"
                make(made)
                shutil.move(made, shared / name)
        return shared / name
    return once


@pytest.fixture(scope="session")
def build_once(make_once):
    def build(name, *flags):
        return next(make_once(name, lambda output: run([BIN / "wheelfarm", "build", "--sample", *flags, "-o", output],
                                                       env=clean_environment(output.parent))).iterdir())
    return build


@pytest.fixture(scope="session")
def package(make_once):
    """Returns a function that gives the directory with this build's "archive", "wheel" or "debian" packages."""
    return lambda kind: make_once(kind, lambda output: run(
        [PYTHON, "-B", ROOT / "deploy/packaging/pack.py", BIN.parent, output, kind]))


@pytest.fixture(scope="session")
def unpacked(package, make_once):
    """Returns the bin/ of the unpacked archive."""
    def unpack(output):
        output.mkdir()
        run(["tar", "--extract", "--strip-components=1", "--file", *package("archive").iterdir()], cwd=output)
    return make_once("unpacked archive", unpack) / "bin"


@pytest.fixture(scope="session")
def sample_wheel(build_once):
    """Returns a wheel from a real build of the sample, which the test must not change."""
    return build_once("sample")


@pytest.fixture(scope="session")
def cuda_wheel(build_once, cuda_version):
    return build_once("cuda", "--cuda", cuda_version, "--caps", "7.5,8.6")


@pytest.fixture(scope="session")
def fast_venv(tmp_path_factory):
    """Returns a worker's config for a test that needs real Bazel, or none, and is not about making environments."""
    return fast_venv_config(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="session")
def fake_bazel(tmp_path_factory, sample_wheel):
    """Returns a worker's config for a test that needs a job to succeed, and does not look at how it was built."""
    return fake_bazel_config(tmp_path_factory.mktemp("tools"), sample_wheel)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    require_program("chromium", "chromedriver")
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as started:
        yield started


@pytest.fixture
def browser(chromium):
    """Returns a new tab with no cookies, and fails the test if a script on any of its pages fails."""
    yield chromium
    errors = chromium.script_errors()
    chromium.reset()
    assert errors == []


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        skip_or_fail("root, to make network namespaces and small disks")


@pytest.fixture
def small_disk(as_root, tmp_path):
    """Makes a directory a disk of its own, and returns a function that fills or empties it."""
    with contextlib.ExitStack() as stack:
        def make(name, megabytes):
            disk = tmp_path / name
            disk.mkdir()
            run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "small", disk])
            stack.callback(run, ["umount", "--lazy", disk])
            filler = disk / "filler"
            return lambda full: run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], 1) if full else filler.unlink()
        yield make


@pytest.fixture
def web_server(tmp_path):
    with WebServer(tmp_path / "www") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fork(web_server):
    def publish(directory):
        head = commit(directory)
        (web_server.directory / "fork.git").unlink(missing_ok=True)
        (web_server.directory / "fork.git").symlink_to(directory / ".git")
        return head

    publish.host = f"127.0.0.1:{web_server.server_port}"
    publish.url = f"http://{publish.host}/fork.git"
    return publish


@pytest.fixture
def lab_proxy():
    with LabProxy() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
