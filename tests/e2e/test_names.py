"""A name means one file for ever, and what is recommended is a release build that has not been withdrawn."""

import re
import shutil

import pytest

from harness import http, install_and_run, one_line
from machines import NEW_LSCPU
from protocol import FAKE_RELEASE, Client, FakeWorker, build_with, fake_request

TAGS = "import importlib.metadata as m; print(m.distribution('minitf').read_text('WHEEL'))"


def test_a_forced_build_changes_no_pin_and_each_line_installs_its_own_file(farm, fake_bazel, tmp_path):
    farm.start_worker("alpha", fake_bazel)
    first = farm.json("build", "--sample", "--isa", "sse3")["wheel"]
    forced = farm.json("build", "--sample", "--isa", "sse3", "--force")["wheel"]
    assert forced["version"] == first["version"] + ".b2"
    assert "sse3" in farm.json("inspect", forced["id"])["requirements"]["isa"], "only its label can tell that"

    def build_tag(wheel):
        line = farm.json("get", wheel["id"])["pip_command"]
        return dict(row.split(": ") for row in install_and_run(tmp_path, line, TAGS).splitlines()).get("Build")

    assert farm.json("get", first["id"])["pip_command"] == first["pip_command"]
    assert (build_tag(first), build_tag(forced)) == (None, "2")

    farm.cli("admin", "yank", forced["id"])
    replacement = farm.json("build", "--sample", "--isa", "sse3", "--force")["wheel"]
    assert replacement["pip_command"] == forced["pip_command"]
    farm.cli("admin", "yank", forced["id"], "--undo")
    assert (build_tag(forced), build_tag(replacement)) == ("2", "3")


def test_a_retry_of_a_forced_job_builds_again(farm):
    client = Client(farm.grpc, farm.token)
    build_with(FakeWorker(farm, "alpha"), client, FAKE_RELEASE)
    client.call("Farm/Submit", request=FAKE_RELEASE, force=True)
    farm.cli("cancel", 2)
    assert client.call("Farm/RetryJob", job_id=2).job.id == 3


def restore_from_backup(farm, saved):
    shutil.rmtree(farm.state)
    farm.cli("admin", "restore", saved / "backup", "--state", farm.state)


def restore_a_copy(farm, saved):
    shutil.rmtree(farm.state)
    shutil.copytree(saved / "copy", farm.state)


def overwrite_the_database(farm, saved):
    shutil.copyfile(saved / "copy/farm.db", farm.state / "farm.db")


def overwrite_every_file(farm, saved):
    shutil.copytree(saved / "copy", farm.state, dirs_exist_ok=True)


@pytest.mark.parametrize("roll_back", [restore_from_backup, restore_a_copy, overwrite_the_database,
                                       overwrite_every_file])
def test_a_farm_that_is_rolled_back_reuses_no_name(farm, tmp_path, roll_back):
    def build(number):
        farm.token = (farm.state / "admin.token").read_text().strip()
        return build_with(FakeWorker(farm, "alpha"), Client(farm.grpc, farm.token), fake_request(number))

    remembered = build(1)
    Client(farm.grpc, farm.token).call("Farm/Submit", request={**fake_request(2), "isa": "sse3"})
    farm.cli("admin", "backup", tmp_path / "backup")
    farm.coordinator.stop()
    shutil.copytree(farm.state, tmp_path / "copy")
    farm.start_coordinator()
    versions = {build(3).version}
    waiting = {farm.job(2)["variant"]}
    assert ".r" not in remembered.version + min(versions) + min(waiting), "a restart is no restore"

    for count in (2, 3):
        farm.coordinator.stop()
        roll_back(farm, tmp_path)
        farm.start_coordinator()
        versions.add(build(3).version)
        waiting.add(farm.job(2)["variant"])
        assert len(versions) == len(waiting) == count
        assert farm.json("get", remembered.id)["pip_command"] == remembered.pip_command


def test_own_builds_come_after_release_builds_and_their_owner_can_withdraw_them(make_farm):
    farm = make_farm(config='patchers = "*"')
    ann, bob = farm.user("ann"), farm.user("bob")
    worker = FakeWorker(farm, "alpha")
    release = build_with(worker, Client(farm.grpc, bob["WHEELFARM_TOKEN"]), FAKE_RELEASE)
    own = build_with(worker, Client(farm.grpc, ann["WHEELFARM_TOKEN"]), fake_request(1))
    (farm.home / "node.txt").write_text(NEW_LSCPU)

    ranked = farm.json("wheels", "--for", "node.txt")["entries"]
    assert [(entry["wheel"]["id"], entry["wheel"]["caveats"]) for entry in ranked] == [
        (release.id, []), (own.id, ["ann's own build"])]
    assert farm.cli("wheels", "--for", "node.txt").stdout.endswith(release.pip_command + "\n")

    for wheel, user in ((own, bob), (release, bob)):
        assert "only their own" in one_line(farm.cli("admin", "yank", wheel.id, expect=4, **user))
    farm.cli("admin", "yank", own.id, **ann)
    farm.cli("admin", "yank", own.id, "--undo", **ann)
    farm.cli("admin", "yank", own.id)
    farm.cli("admin", "yank", own.id, "--undo", expect=4, **ann)


def test_a_yanked_wheel_is_offered_nowhere(farm):
    wheel = build_with(FakeWorker(farm, "alpha"), Client(farm.grpc, farm.token), FAKE_RELEASE)
    (farm.home / "node.txt").write_text(NEW_LSCPU)

    def shown(expect):
        pages = [http(f"{farm.url}/{page}")[1].decode() for page in (
            "wheels", "wheels?all=true", f"wheels/{wheel.id}", "jobs/1", "api/v1/wheels", "api/v1/jobs/1")]
        commands = [farm.cli(*words).stdout for words in (["status", wheel.id], ["get", wheel.id])]
        return [*pages, *commands, farm.cli("wheels", "--for", "node.txt", expect=expect).stdout]

    assert all("pip install --index-url" in text for text in shown(0))
    farm.cli("admin", "yank", wheel.id)
    assert not any(re.search(r"pip install (?!tensorflow==)", text) for text in shown(1)), "only the official wheel is"
    assert b'id="grid"' not in http(f"{farm.url}/wheels")[1]
