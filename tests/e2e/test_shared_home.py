"""The private farm in a home that several machines mount, and state on a network file system."""

import contextlib
import json
import shutil
import subprocess

import pytest

from harness import BIN, ROOT, Farm, clean_environment, require_program, run, wait_until


def on(host, *words):
    """Another machine has its own name and its own loopback."""
    return ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-uts", "--hostname", host, "--die-with-parent",
            BIN / "wheelfarm", *words]


def count_jobs(host, home):
    return len(json.loads(run(on(host, "jobs", "--json"), env=clean_environment(home)).stdout)["jobs"])


@pytest.fixture
def network_disk(as_root, tmp_path):
    """FUSE is the only network file system that can be mounted here. With direct I/O it refuses shared mappings."""
    require_program("bindfs")
    for name in ("server", "mounted"):
        (tmp_path / name).mkdir()
    run(["bindfs", "--multithreaded", "-o", "direct_io", tmp_path / "server", tmp_path / "mounted"])
    yield tmp_path / "mounted"
    run(["umount", "--lazy", tmp_path / "mounted"])


def test_two_machines_use_one_home_at_once_and_a_renamed_machine_keeps_its_farm(tmp_path):
    tree = tmp_path / "tree"
    shutil.copytree(ROOT / "deploy/sample", tree)
    (tree / "configure").write_text("#!/bin/sh\nsleep 600\n")
    with subprocess.Popen(on("node1", "build", "--sample", "--source", tree), env=clean_environment(tmp_path),
                          cwd=tmp_path, stderr=subprocess.DEVNULL) as building:
        wait_until(lambda: list(tmp_path.glob(".local/state/wheelfarm/worker/attempts/job-*")), "the build")
        assert count_jobs("node2", tmp_path) == 0 and building.poll() is None
        building.kill()
    assert count_jobs("node1", tmp_path) == 1
    assert (count_jobs("renamed", tmp_path), count_jobs("node2", tmp_path)) == (1, 0)


def test_on_a_network_disk_each_machine_has_its_own_farm(network_disk):
    for host in ("node1", "node2", "node1"):
        count_jobs(host, network_disk)
    home = network_disk / ".local/state/wheelfarm"
    assert sorted(str(path.relative_to(home)) for path in home.rglob("farm.db")) == [
        "coordinator/farm.db", "hosts/node2/coordinator/farm.db"]


def test_a_coordinator_on_a_network_disk_loses_nothing_when_it_is_killed(network_disk):
    with contextlib.closing(Farm(network_disk)) as farm:
        job_id = farm.submit()
        assert not (farm.state / "farm.db-shm").exists()
        farm.coordinator.kill()
        farm.start_coordinator()
        assert farm.job(job_id)["state"] == "WAITING"
        farm.cli("admin", "fsck")
        farm.cli("admin", "backup", network_disk / "backup")
