"""A real Slurm of one node, with two stand-in GPUs."""

import os
import socket
import subprocess

import pytest

from fake_tools import pause_builds
from harness import (free_port, last_attempt, path_with_gpu, require_program, run, serving, skip_or_fail,
                     wait_until, write_program)
from helping import start_leads

GPUS = "printf 'NVIDIA T4, 15360, 550.54, 7.5, GPU-0a\\nNVIDIA T4, 15360, 550.54, 7.5, GPU-0b\\n'"


class Slurm:
    def __init__(self, directory):
        self.directory = directory
        self.ports = free_port(), free_port()
        self.variables = {"SLURM_CONF": str(directory / "slurm.conf"), "PATH": path_with_gpu(directory, "gpus", GPUS)}
        host = socket.gethostname().split(".")[0]
        (directory / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (directory / "slurm.conf").write_text("\n".join([
            "ClusterName=test", f"SlurmctldHost={host}(127.0.0.1)", "SlurmUser=root", "AuthType=auth/none",
            "CredType=cred/none", "ProctrackType=proctrack/linuxproc", "MpiDefault=none", "GresTypes=gpu",
            "SelectType=select/cons_tres", "SelectTypeParameters=CR_CPU_Memory", "SlurmdParameters=config_overrides",
            "SchedulerParameters=batch_sched_delay=0,sched_interval=1", "ReturnToService=2", "MailProg=/bin/true",
            f"SlurmctldPort={self.ports[0]}", f"SlurmdPort={self.ports[1]}", f"StateSaveLocation={directory}/state",
            f"SlurmdSpoolDir={directory}/spool", f"SlurmctldPidFile={directory}/ctld.pid",
            f"SlurmdPidFile={directory}/d.pid", f"SlurmctldLogFile={directory}/ctld.log",
            f"SlurmdLogFile={directory}/d.log",
            f"NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:2",
            f"PartitionName=build Nodes={host} State=UP", ""]))

    def run(self, *argv):
        return run(argv, env=self.variables).stdout

    def allocations(self, states="all"):
        return self.run("squeue", "--noheader", f"--states={states}", "--sort=i", "--format=%T").split()

    def config(self, **changes):
        keys = {"partition": '"build"', "cores": 1, "memory_mb": 3000, "minutes": 30, "most_workers": 1,
                "idle_seconds": 2, "poll_seconds": 1, "scratch": '"scratch"', "logs": '"."', **changes}
        return "lease_seconds = 20\n[slurm]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


@pytest.fixture
def slurm(tmp_path_factory):
    require_program("slurmctld", "slurmd", "sbatch")
    if os.geteuid() != 0:
        skip_or_fail("root")
    # Slurm resolves no address on a machine that has only 127.0.0.1.
    run(["ip", "address", "replace", "127.0.0.9/8", "dev", "lo"])
    cluster = Slurm(tmp_path_factory.mktemp("slurm"))
    conf = f"SLURM_CONF={cluster.variables['SLURM_CONF']}"
    with (serving(["env", conf, "/usr/sbin/slurmctld", "-D"], cluster.ports[0]),
          serving(["env", conf, "/usr/sbin/slurmd", "-D"], cluster.ports[1])):
        yield cluster
        cluster.run("scancel", "--me")
        wait_until(lambda: not cluster.allocations("pending,running,completing"), "Slurm to be empty")
    subprocess.run(["ip", "address", "delete", "127.0.0.9/8", "dev", "lo"], check=True)


def wait_for_reason(farm, job_id, words):
    return wait_until(lambda: words in (reason := farm.job(job_id)["waiting_reason"]) and reason, words)


def test_a_job_waits_and_a_worker_is_started_builds_it_and_leaves(slurm, fake_bazel, make_farm, tmp_path):
    slurm.run("scontrol", "update", "PartitionName=build", "State=DOWN")
    (tmp_path / "node.toml").write_text(fake_bazel)
    farm = make_farm(config=slurm.config(gpus=1, worker_config='"node.toml"'), tls=True, variables=slurm.variables)
    pause_builds(farm)
    job_id = farm.submit()
    wait_for_reason(farm, job_id, "no worker is connected; Slurm allocation 1 is pending (PartitionDown)")
    farm.coordinator.kill()
    farm.start_coordinator()
    wait_for_reason(farm, job_id, "Slurm allocation 1 is pending")
    shown = slurm.run("scontrol", "show", "job", "1")
    assert all(words in shown for words in ("TimeLimit=00:30:00", "MinMemoryNode=3000M", "gpu:1"))

    slurm.run("scontrol", "update", "PartitionName=build", "State=UP")
    [worker] = wait_until(lambda: farm.json("workers")["workers"], "the worker")
    machine = worker["machine"]
    assert (worker["name"], machine["cores"], machine["memory_mb"], len(machine["gpus"])) == ("slurm-1", 1, "3000", 1)
    farm.resume(job_id)
    job = farm.finish(job_id)
    assert (job["state"], last_attempt(job)["worker_name"]) == ("SUCCEEDED", "slurm-1")

    wait_until(lambda: slurm.allocations() == ["COMPLETED"], "the worker to leave")
    assert farm.json("workers")["workers"] == [] and list((tmp_path / "scratch").iterdir()) == []
    token = (farm.state / "worker.token").read_text().strip()
    for text in (shown, farm.coordinator.log.read_text(), (tmp_path / "wheelfarm-slurm-1.log").read_text()):
        assert token not in text and "wfjoin_" not in text


def test_a_node_gets_the_coordinators_programs_and_the_clusters_scratch(slurm, make_farm, unpacked, tmp_path):
    # A real cluster sets the variable on the node. This one passes sbatch's environment on.
    scratch = tmp_path / "it's $local"
    scratch.mkdir()
    config = slurm.config().replace('scratch = "scratch"', 'scratch = "${SLURM_TMPDIR}/a b"')
    farm = make_farm(config=config, tls=True, programs=unpacked,
                     variables={**slurm.variables, "SLURM_TMPDIR": str(scratch)})
    farm.configure_with("sleep 600")
    job_id = farm.submit()
    wait_until(lambda: "wheelfarm: configure" in farm.log(job_id), "the build")
    assert len(list(scratch.glob("a b/wheelfarm-programs.*/bin/wheelfarm-worker"))) == 1

    slurm.run("scontrol", "update", "PartitionName=build", "State=DOWN")
    slurm.run("scancel", "--batch", "--signal=TERM", "1")

    wait_until(lambda: slurm.allocations()[0] == "COMPLETED", "the worker to leave")
    assert last_attempt(farm.job(job_id))["state"] == "HANDED_BACK" and list(scratch.glob("a b/*")) == []


@pytest.mark.parametrize("has_tmpdir", [True, False])
def test_the_default_scratch_is_the_clusters_or_else_a_disk(slurm, make_farm, small_disk, tmp_path, has_tmpdir):
    small_disk("in-memory", 1_000_000)
    write_program(tmp_path / "worker", f'#!/bin/sh\necho "$3" >{tmp_path}/chosen\n')
    variables = {"TMPDIR": str(tmp_path / "in-memory"), "SLURM_TMPDIR": "/cluster/own" * has_tmpdir}
    farm = make_farm(config=slurm.config(worker='"worker"').replace('scratch = "scratch"', ""),
                     variables={**slurm.variables, **variables})
    farm.submit()
    chosen = wait_until(lambda: (tmp_path / "chosen").exists() and (tmp_path / "chosen").read_text().strip(), "a node")
    assert chosen in (["/cluster/own"] if has_tmpdir else ["/scratch", "/local", "/var/tmp", "/tmp"])


def test_a_refused_or_lost_allocation_is_the_reason_for_waiting(slurm, make_farm):
    farm = make_farm(config=slurm.config(partition='"later"', most_workers=2), variables=slurm.variables)
    farm.configure_with("sleep 600")
    first = farm.submit()
    assert "nvalid partition" in wait_for_reason(farm, first, "Slurm refused a worker: sbatch: error")
    large = farm.cli("submit", "--tf", "2.15").stdout.strip()
    wait_for_reason(farm, large, "raise memory_mb")
    slurm.run("scontrol", "create", "PartitionName=later", "Nodes=ALL")
    wait_until(lambda: "wheelfarm: configure" in farm.log(first), "the build")
    assert farm.json("workers")["workers"][0]["machine"]["gpus"] == []

    slurm.run("scontrol", "update", "PartitionName=later", "State=DOWN")
    slurm.run("scancel", "--me")
    wait_for_reason(farm, first, "was lost (cancelled)")
    assert last_attempt(farm.job(first))["state"] == "HANDED_BACK"
    others = [farm.submit(f"--bazel-flag=--define=n={n}") for n in range(3)]
    wait_until(lambda: len(slurm.allocations("pending")) == 2, "the limit")
    for job_id in [first, *others]:
        farm.cli("cancel", job_id)
    wait_until(lambda: slurm.allocations() == ["CANCELLED"] * 3, "the allocations to be given up")


def test_a_worker_that_comes_and_goes_between_two_polls_has_joined(slurm, make_farm, tmp_path):
    # The poll that asks for the worker waits for this sbatch, so no other poll can run until the test lets it end.
    write_program(slurm.directory / "gpus-bin/sbatch",
                  f'#!/bin/sh\n/usr/bin/sbatch "$@" || exit\nuntil [ -e {tmp_path}/go ]; do sleep 0.1; done\n')
    farm = make_farm(config=slurm.config(), variables=slurm.variables)
    farm.configure_with("sleep 600")
    job_id = farm.submit()
    wait_until(lambda: farm.job(job_id)["attempts"], "the worker")

    slurm.run("scancel", "--me")
    wait_until(lambda: slurm.allocations() == ["CANCELLED"], "the worker to leave")
    assert "allocation 1" not in farm.coordinator.log.read_text(), "the first poll has not ended"
    # The job must still be waiting when its reason is read.
    slurm.run("scontrol", "update", "PartitionName=build", "State=DOWN")
    (tmp_path / "go").touch()

    assert "was lost (cancelled);" in wait_for_reason(farm, job_id, "was lost")


def test_a_job_that_no_node_can_build_gets_one_worker_only(slurm, make_farm, tmp_path):
    (tmp_path / "node.toml").write_text("memory_mb = 10")
    config = slurm.config(worker_config='"node.toml"', most_workers=3, idle_seconds=8)
    farm = make_farm(config="running_per_user = 1\n" + config, variables=slurm.variables)
    large, unknown_toolchain = farm.submit(), farm.submit("--toolchain", "elsewhere")

    assert "no worker has its toolchain" in farm.finish(unknown_toolchain)["failure"]
    wait_until(lambda: set(slurm.allocations()) == {"COMPLETED"}, "the workers to leave")
    assert "memory is 10 MB" in wait_for_reason(farm, large, "no worker is connected; the last worker from Slurm")
    assert len(slurm.allocations()) == 1


def test_a_build_with_a_backlog_gets_a_helper_which_leaves_afterwards(slurm, make_farm, fetched):
    # The lead of this test renews no lease.
    config = slurm.config(helpers_after_seconds=1).replace("lease_seconds = 20", "lease_seconds = 600")
    farm = make_farm(config=config, variables=slurm.variables)
    model = farm.start_worker("model")
    [lead] = start_leads(farm, fetched("buildstream"), ["model"], [])
    model.stop()

    response = lead.reapi.execute(lead.reapi.action("true"))

    assert response.result.execution_metadata.worker.startswith("slurm-")
    farm.cli("cancel", lead.job_id)
    wait_until(lambda: slurm.allocations()[-1:] == ["COMPLETED"], "the helper to leave")


@pytest.mark.slow
def test_a_worker_hands_its_job_back_before_the_time_limit(slurm, make_farm):
    farm = make_farm(config=slurm.config(minutes=2, hand_back_seconds=45), variables=slurm.variables)
    farm.configure_with("sleep 600")
    job_id = farm.submit()

    attempts = wait_until(lambda: len(found := farm.job(job_id)["attempts"]) > 1 and found, "a second attempt")

    assert [(each["state"], each["worker_name"]) for each in attempts] == [
        ("HANDED_BACK", "slurm-1"), ("RUNNING", "slurm-2")]
    assert slurm.allocations() == ["COMPLETED", "RUNNING"]
