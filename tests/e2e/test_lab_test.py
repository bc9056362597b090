"""The lab's own test, which every wheel must pass."""

import pytest

from harness import checks_of, http, one_line, run
from protocol import FAKE_RELEASE, Client, FakeWorker

PASSING = "import importlib, sys\ntf = importlib.import_module(sys.argv[1])\nprint('é', tf.__version__)\n"


@pytest.fixture
def tested_farm(make_farm, tmp_path):
    (tmp_path / "ours.py").write_text(PASSING, encoding="utf-8-sig", newline="\r\n")
    return make_farm(config='lab_test = "ours.py"')


def test_a_wheel_is_published_only_once_it_passes(tested_farm, fake_bazel, sample_wheel):
    farm = tested_farm
    farm.start_worker("alpha", fake_bazel)
    lab_check = farm.json("build", "--sample")["wheel"]["report"]["checks"][-1]
    assert (lab_check["name"], lab_check["result"]) == ("lab", "PASSED")
    assert lab_check["detail"].startswith("ours.py (SHA-256 ") and lab_check["detail"].endswith("succeeded: é 2.8.0")

    (farm.directory / "ours.py").write_text("print('started')\nassert 1 + 1 == 3, 'our model diverged'\n")
    farm.restart()
    for command in (["build", "--sample", "--isa", "sse3"], ["import", sample_wheel]):
        failed = farm.cli(*command, expect=1)
        assert "exited with 1: AssertionError: our model diverged" in failed.stderr
    assert len(farm.json("wheels")["wheels"]) == 1
    assert http(f"{farm.url}/variants/{farm.job(2)['variant']}/simple/minitf/")[0] == 404

    (farm.directory / "ours.py").write_text(PASSING)
    farm.restart()
    retried = farm.finish(farm.json("retry", 2)["job"]["id"])
    assert checks_of(retried["wheel"]["report"])["lab"] == "PASSED"


def test_a_worker_that_does_not_know_the_test_publishes_nothing(tested_farm):
    worker = FakeWorker(tested_farm, "earlier")
    worker.sync()
    Client(tested_farm.grpc, tested_farm.token).call("Farm/Submit", request=FAKE_RELEASE)
    with pytest.raises(Exception, match="the lab's own test was not run"):
        worker.succeed(worker.sync(wait=True))
    assert tested_farm.json("wheels")["wheels"] == []


def test_a_missing_or_empty_script_stops_the_coordinator_from_starting(tested_farm):
    tested_farm.coordinator.stop()
    script = tested_farm.directory / "ours.py"
    script.write_text("\n")
    assert "that file is empty" in one_line(run(tested_farm.coordinator_command(), 2))
    script.unlink()
    assert "lab_test must name a Python script" in one_line(run(tested_farm.coordinator_command(), 2))
