"""What the last release stored opens whole, and its clients and workers go on working.

tests/release/run.sh made the fixture, and also runs the release's own programs here.
"""

import hashlib
import json
import os
import pathlib
import shutil
import tarfile

import pytest
from google.protobuf import descriptor_pb2

from harness import ROOT, Daemon, clean_environment, http, install_and_run, skip_even_in_ci, run, wait_until
from protocol import ALL_ORIGINS, FakeWorker, methods

TAGS = "import importlib.metadata as m; print(m.distribution('minitf').read_text('WHEEL'))"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ROOT / "tests/release/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"


def restricted_to(old, new):
    """Returns `new` without the fields that `old` lacks."""
    if isinstance(old, dict):
        return {key: restricted_to(old[key], new[key]) for key in old.keys() & new.keys()}
    return [*map(restricted_to, old, new), *new[len(old):]] if isinstance(old, list) else new


def assert_has_all_of(old, new):
    assert restricted_to(old, new) == old


def without(message, *keys):
    return {key: value for key, value in message.items() if key not in keys}


@pytest.mark.parametrize("kind", ["state", "backup"])
def test_what_the_release_stored_opens_whole(farm, fast_venv, fake_bazel, released, tmp_path, kind):
    recorded = json.loads((released / "said.json").read_text())
    farm.coordinator.stop()
    shutil.rmtree(farm.state)
    if kind == "state":
        shutil.copytree(released / "coordinator", farm.state)
    else:
        farm.cli("admin", "restore", released / "backup", "--state", farm.state)
    shutil.copy(released / "coordinator.toml", farm.directory)
    farm.start_coordinator()
    farm.token = (farm.state / "admin.token").read_text().strip()

    assert farm.json("admin", "fsck")["problems"] == []
    assert_has_all_of(recorded["audit"], farm.json("admin", "audit")["entries"])
    assert {job_id: farm.log(job_id) for job_id in recorded["logs"]} == recorded["logs"]
    # These fields are computed at each read.
    derived = ["wheel", "waiting_reason", "queue_position", "expected_start_time", "expected_end_time"]
    relabelled = {"state": ["7"], "backup": ["6", "7"]}[kind]
    for job in recorded["jobs"]:
        assert_has_all_of(without(job, *derived, *["variant"] * (job["id"] in relabelled)), farm.job(job["id"]))
    assert farm.job(7)["variant"].endswith(".b3"), "a forced build that was waiting takes over no pin"
    wheels = farm.json("wheels", "--all")["wheels"]
    assert_has_all_of([without(wheel, "index_url", "pip_command", "caveats") for wheel in recorded["wheels"]], wheels)
    for wheel in recorded["wheels"]:
        data = http(f"{farm.url}/variants/{wheel['variant']}/files/{wheel['filename']}")[1]
        assert hashlib.sha256(data).hexdigest() == wheel["file"]["sha256"]

    # The release gave its forced build the first one's version, and that pin goes on meaning what it did.
    line = recorded["wheels"][-1]["pip_command"].replace(recorded["url"], farm.url)
    assert "Build: 2" in install_and_run(tmp_path, line, TAGS)
    assert "Build" not in install_and_run(tmp_path, wheels[-1]["pip_command"], TAGS)
    assert farm.cli("logs", "3", **recorded["ann"]).stdout == recorded["logs"]["3"]
    farm.cli("logs", "3", expect=4, WHEELFARM_TOKEN="")

    # Both cases have the same waiting job, so one real build of it is enough.
    toolchain = fast_venv if kind == "state" else fake_bazel
    farm.start_worker("alpha", (released / "alpha.toml").read_text() + "\n" + toolchain, state=released / "alpha")
    [worker] = farm.json("workers")["workers"]
    assert (worker["id"], worker["hold"]["kind"]) == (recorded["worker_id"], "DRAINED")
    farm.cli("admin", "drain", "alpha", "--undo")
    assert farm.finish("6")["state"] == "SUCCEEDED"


def test_every_call_and_field_of_the_release_is_still_there(released):
    pool = next(iter(methods().values()))[1].DESCRIPTOR.file.pool

    def check(old, scope):
        today = pool.FindMessageTypeByName(f"{scope}.{old.name}")
        for field in old.field:
            now = today.fields_by_name[field.name]
            assert (now.number, now.type, now.label) == (field.number, field.type, field.label), now.full_name
        for enum in old.enum_type:
            assert all(today.enum_values_by_name[value.name].number == value.number for value in enum.value)
        for inner in old.nested_type:
            check(inner, today.full_name)

    files = descriptor_pb2.FileDescriptorSet.FromString((released / "api.pb").read_bytes()).file
    calls = {f"{service.name}/{method.name}": method for file in files for service in file.service
             for method in service.method}
    assert len(calls) > 40 and all(methods()[name][0] == method for name, method in calls.items())
    for file in files:
        for message in file.message_type:
            check(message, file.package)


def test_a_worker_of_the_release_is_told_to_upgrade_for_what_it_cannot_do(farm):
    worker = FakeWorker(farm, "old", origins=ALL_ORIGINS)
    del worker.description["spec_edition"]
    worker.description["machine"] |= {"memory_mb": 99_999, "free_disk_mb": 999_999, "cpu_features": ["sse3"]}
    worker.sync()
    job = farm.json("submit", "--tf", "2.8", "--python", "3.9", "--toolchain", "fake")["job"]
    assert "on old, Wheelfarm is too old for this job (upgrade the worker)" in job["waiting_reason"]
    assert worker.sync() is None


def test_the_releases_own_command_and_worker_use_todays_coordinator(farm, tmp_path):
    if "WHEELFARM_LAST_RELEASE" not in os.environ:
        skip_even_in_ci("the last release's programs; run tests/release/run.sh")
    old = pathlib.Path(os.environ["WHEELFARM_LAST_RELEASE"]) / "build/bin"
    argv = [old / "wheelfarm-worker", *farm.worker_command("old")[1:]]
    farm.daemons.append(Daemon(argv, tmp_path / "old.log", clean_environment(farm.home)))
    (farm.home / "fix.patch").write_text("--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+patched\n")

    def command(*words):
        return run([old / "wheelfarm", *words], env=farm.environment(), cwd=farm.home).stdout

    built = json.loads(command("build", "--sample", "--patch", "fix.patch", "--provenance", "--json"))
    assert install_and_run(tmp_path, built["pip_command"], "import minitf; print(minitf.__name__)") == "minitf"
    for words in (["jobs"], ["wheels", "--for", "this-machine"], ["workers"], ["logs", "1"], ["import", built["path"]],
                  ["admin", "backup", tmp_path / "backup"], ["admin", "fsck"], ["admin", "gc"]):
        assert command(*words)
    job_id = command("submit", "--tf", "2.15").strip()
    wait_until(lambda: "upgrade the worker" in command("status", job_id), "the advice")
