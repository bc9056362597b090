"""What the farm does about a diagnosis, and about a server's transient faults."""

import json
import re
import shutil
import socket
import struct
import subprocess

import pytest
from harness import SAMPLE_CATALOG, Daemon, clean_environment, run, skip_or_fail
from layers import layers_of, mirror, publish, sha256, tar_of
from web_server import Handler

# Two of these do not fit in the worker's memory at once, and one does.
MEMORY_HUNGRY_ACTIONS = """
[generate(
    name = "hungry_" + name,
    out = name + ".txt",
    cmd = PYTHON + " -c 'import time; held = bytes([1]) * (900 << 20); time.sleep(15)' && touch $1",
) for name in ["one", "two"]]
"""


def outcomes(job):
    return [(attempt["worker_name"], attempt.get("diagnosis", {}).get("cause")) for attempt in job["attempts"]]


def start_worker_after(farm, name, script, under=()):
    argv = [*under, "sh", "-c", script + ' && exec "$@"', "sh", *farm.worker_command(name)]
    farm.daemons.append(Daemon(argv, farm.directory / f"{name}.log", clean_environment(farm.home)))


@pytest.mark.slow
def test_a_real_out_of_memory_kill_is_retried_with_fewer_jobs(make_farm):
    farm = make_farm(catalog=SAMPLE_CATALOG + "memory_mb = 1400")
    farm.add_to_package(MEMORY_HUNGRY_ACTIONS, ":hungry_one", ":hungry_two")
    farm.start_worker("alpha", "memory_mb = 1700")
    farm.require_limits()
    farm.require_two_cores()
    job = farm.json("build", "--sample")["job"]
    assert outcomes(job) == [("alpha", "out-of-memory"), ("alpha", None)]
    assert [attempt["progress"]["parallel_jobs"] for attempt in job["attempts"]] == [2, 1]
    assert " --jobs=1 " in farm.log("1")
    assert "it had 1700 MB" in job["attempts"][0]["diagnosis"]["summary"]


def test_a_full_disk_sends_the_job_to_another_worker(make_farm):
    farm = make_farm(catalog=SAMPLE_CATALOG + "disk_mb = 100")
    farm.configure_with("head -c 300M /dev/zero > large || exit 1; echo there was room; exit 1")
    small = farm.directory / "small"
    small.mkdir()
    start_worker_after(farm, "small", f"mount -t tmpfs -o size=200m x {small}", ["unshare", "-r", "--mount"])
    farm.require_two_cores()
    alone = farm.finish(farm.submit())
    assert (alone["state"], alone["diagnosis"]["retry"]) == ("FAILED", "elsewhere")

    farm.start_worker("large", "cores = 1")  # The worker with more cores gets a job first.
    job = farm.finish(farm.submit())
    assert outcomes(job) == [("small", "disk-full"), ("large", "unknown")]
    assert "there was room" in job["failure"]


def test_a_transient_download_failure_is_retried_a_few_times(farm):
    farm.configure_with("echo 'ERROR: Error downloading [https://example.org/a.zip] to /a.zip: Read timed out'; exit 1")
    farm.start_worker("alpha")
    failed = farm.cli("build", "--sample", expect=1)
    assert outcomes(farm.job("1")) == [("alpha", "download-failed")] * 3
    assert re.search(r"^cause +download-failed: .*\nline \d+ +ERROR: Error downloading.*\nfix ", failed.stderr, re.M)


def test_a_program_that_the_build_would_miss_later_is_looked_for_first(make_farm):
    farm = make_farm(catalog=SAMPLE_CATALOG + '[[era]]\nprograms = ["tar", "absent-tool"]')
    farm.start_worker("alpha")
    diagnosis = farm.finish(farm.submit())["diagnosis"]
    assert diagnosis["cause"] == "missing-tool" and "absent-tool" in diagnosis["summary"]
    assert "wheelfarm: source:" not in farm.log("1")


def test_a_configure_that_drops_a_setting_fails_at_once(farm, cuda_version):
    farm.edit("configure.py", r"|(sm|compute)_\d{2,3}a?", "")
    farm.start_worker("alpha")
    job = farm.finish(farm.submit("--cuda", cuda_version, "--caps", "8.6"))
    assert "TF_CUDA_COMPUTE_CAPABILITIES is '3.5,7.0' instead of 'sm_86,compute_86'" in job["failure"]
    assert outcomes(job) == [("alpha", "bad-configuration")]
    assert "wheelfarm: fetch:" not in farm.log("1")


@pytest.fixture
def faults(web_server):
    """Returns a map from part of a path to the faults that its next requests get: a status, or "reset"."""
    planned = {}

    class Faulty(Handler):
        def do_GET(self):
            fault = next((left.pop(0) for part, left in planned.items() if part in self.path and left), None)
            if fault == "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
            else:
                self.send_error(fault) if fault else super().do_GET()

        def guess_type(self, path):
            return "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in path else super().guess_type(path)

    web_server.RequestHandlerClass = lambda *request: Faulty(*request, directory=str(web_server.directory))
    return planned


def publish_image(web_server, name, tag, files):
    """Lays the files out as a registry serves them, in one layer of zstd."""
    def blob(kind, data):
        publish(web_server, f"v2/{name}/blobs/sha256:{sha256(data)}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{sha256(data)}", "size": len(data)}

    layer = tar_of(files, "w")
    config = {"architecture": "amd64", "os": "linux",
              "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}"]}}
    packed = subprocess.run(["zstd"], input=layer, capture_output=True, check=True).stdout
    manifest = json.dumps({"schemaVersion": 2, "config": blob("config.v1+json", json.dumps(config).encode()),
                           "layers": [blob("layer.v1.tar+zstd", packed)]}).encode()
    for reference in (tag, f"sha256:{sha256(manifest)}"):
        publish(web_server, f"v2/{name}/manifests/{reference}", manifest)
    return f"sha256:{sha256(manifest)}"


def pauses(farm, job):
    return re.findall(r"^wheelfarm: trying again in (\w+)", farm.log(job["id"]), re.M)


@pytest.mark.slow
def test_a_short_name_is_pulled_through_a_faulty_mirror_of_docker_hub(make_farm, web_server, lab_proxy, faults):
    digest = publish_image(web_server, "library/tiny", "1", {"usr/share/note": "a root with no programs"})
    toolchain = '[[toolchain]]\nname = "{0}"\nimage = "{0}:1"\ngcc = "12"\npython = "3.11"\n'
    farm = make_farm(catalog=SAMPLE_CATALOG + toolchain.format("tiny") + toolchain.format("absent"))
    lab_proxy.ports = {"images.lab.test": web_server.server_port}
    worker = farm.start_worker("alpha", f'proxy = "{lab_proxy.url}"\n' + mirror("docker.io", "http://images.lab.test"))
    faults.update({"/manifests/1": [503], "/blobs/": ["reset"]})
    job = farm.finish(farm.submit("--toolchain", "tiny"))
    assert pauses(farm, job) == ["1s", "4s"]
    assert layers_of(farm)["root"]["origin"] == f"tiny:1@{digest}"

    job = farm.finish(farm.submit("--toolchain", "absent"))
    assert pauses(farm, job) == [] and job["diagnosis"]["cause"] == "toolchain-unavailable"

    worker.stop()
    farm.start_worker("offline")
    job = farm.finish(farm.submit("--toolchain", "absent"))
    assert pauses(farm, job) == [] and "no server was reached" in job["failure"]


def test_a_download_and_a_git_server_are_asked_again_after_a_transient_fault(make_farm, web_server, faults):
    bazel = tar_of({"bin/bazel": "#!/bin/sh\necho bazel 5.3.0\n"})
    farm = make_farm(catalog=SAMPLE_CATALOG + f'''[[layer]]\npart = "bazel"\nversion = "5.3.0"
        url = "{publish(web_server, "bazel.tgz", bazel)}"\nsha256 = "{sha256(bazel)}"''')
    farm.configure_with("echo configure ran; exit 1")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@lab.test"]
    served = web_server.directory / "a.git"
    for words in (["init"], ["add", "."], ["commit", "-m", "a"], ["clone", "--bare", ".", served]):
        run(git + words, cwd=farm.tree)
    faults.update({"bazel.tgz": [429], "a.git": [503]})
    job_id = farm.submit("--bazel", "5.3.0", "--source", f"http://{web_server.address}/a.git")
    assert faults["a.git"] == []

    faults["a.git"] = [502]
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]')
    job = farm.finish(job_id)
    assert pauses(farm, job) == ["1s", "1s"]
    assert "configure ran" in job["failure"] and len(job["attempts"]) == 1


@pytest.mark.slow
def test_conda_forge_is_asked_again_after_a_transient_fault(farm, web_server, faults):
    if not shutil.which("micromamba", path="/usr/local/bin:/usr/bin"):
        skip_or_fail("micromamba")
    publish(web_server, "channel/noarch/repodata.json", b'{"packages": {}}')
    faults["noarch/repodata.json"] = [503] * 4
    farm.start_worker("alpha", mirror("conda-forge", f"http://{web_server.address}/channel"))
    job = farm.finish(farm.submit("--python", "3.6"))
    assert pauses(farm, job) and faults["noarch/repodata.json"] == []
    assert "does not exist" in farm.log(job["id"])
