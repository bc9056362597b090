import contextlib
import os
import pathlib
import threading

import pytest

from browser import Browser
from harness import BIN, Farm, clean_environment, needs_cpu, needs_program, out_of_reach, run, skip_or_fail
from web_server import LabProxy, WebServer


def pytest_sessionstart():
    if len(pathlib.Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("these tests must have no network but a loopback; start them with tests/run.sh", 2)


@pytest.fixture(scope="session")
def fetched():
    def prefix(name):
        path = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", "/nonexistent")) / name
        if (path / ".unserved").exists():
            out_of_reach((path / ".unserved").read_text().strip())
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
    needs_cpu("avx2", "fma")


@pytest.fixture
def make_farm(tmp_path):
    """With more cores, a worker would run several jobs at once."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Farm(tmp_path, worker_cores=2, **options)))


@pytest.fixture
def farm(make_farm):
    return make_farm()


@pytest.fixture(scope="session")
def sample_wheel(tmp_path_factory):
    """A real build of the sample, for the tests that start from a wheel."""
    home = tmp_path_factory.mktemp("sample")
    run([BIN / "wheelfarm", "build", "--sample", "-o", home / "dist"], env=clean_environment(home))
    return next((home / "dist").iterdir())


@pytest.fixture(scope="session")
def cuda_wheel(tmp_path_factory, cuda_version):
    home = tmp_path_factory.mktemp("cuda")
    run([BIN / "wheelfarm", "build", "--sample", "--cuda", cuda_version, "--caps", "7.5,8.6", "-o", home / "dist"],
        env=clean_environment(home))
    return next((home / "dist").iterdir())


@pytest.fixture
def browser(tmp_path):
    needs_program("chromium", "chromedriver")
    with contextlib.closing(Browser(tmp_path / "chromium")) as started:
        yield started
        assert started.script_errors() == []


@pytest.fixture
def web_server(tmp_path):
    with WebServer(tmp_path / "www") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def lab_proxy():
    with LabProxy() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
