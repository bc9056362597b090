"""Named machines, and the pip index of each."""

import contextlib
import hashlib
import json
import random
import re

import pytest

from fake_tools import fake_bazel_config
from harness import (PYTHON, SAMPLE_CATALOG, Farm, clean_environment, http, http_with_headers, install_and_run,
                     one_line, run, visit)
from machines import NEW_LSCPU, OLD_LSCPU, nvidia_smi
from wheels import members_of, write_package

FEATURES = "import minitf; print(*minitf.sysconfig.get_build_info()['cpu_features'])"
VERSION = "import importlib.metadata as m; print(m.version('minitf'))"
JSON = {"Accept": "application/vnd.pypi.simple.v1+json"}


def listed(farm, name):
    """Maps each file on a machine's index to the reason why it is yanked there, or to None."""
    status, body, _ = http_with_headers(f"{farm.url}/machines/{name}/simple/minitf/", JSON)
    return {} if status == 404 else {file["filename"]: file.get("yanked") for file in json.loads(body)["files"]}


def pip_line(farm, name, wanted="minitf"):
    return f"pip install --index-url {farm.url}/machines/{name}/simple/ {wanted}"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, fast_venv, avx2_and_fma):
    """Returns a farm with three machines, and a wheel built for each of two. Its tests must not change it."""
    with contextlib.closing(Farm(tmp_path_factory.mktemp("lab"))) as farm:
        farm.start_worker("alpha", fast_venv)
        farm.cli("machine", "add", "old", "Xeon X5690, Python 3.11", "--group", "cluster")
        farm.cli("machine", "add", "New", "Xeon E5-2680 v4, Python 3.11", "--group", "cluster,fast")
        farm.cli("machine", "add", "odd", "Xeon E5-2680 v4, Python 3.9")
        farm.built = {name: farm.json("build", "--sample", "--for", name)["wheel"] for name in ("old", "new")}
        yield farm


def test_one_address_gives_each_machine_its_best_wheel(lab, tmp_path):
    old, new = lab.built["old"]["filename"], lab.built["new"]["filename"]
    assert [list(listed(lab, name)) for name in ("old", "new", "fast", "cluster", "odd")] == \
        [[old], [new], [new], [old], []]
    assert install_and_run(tmp_path, pip_line(lab, "new"), FEATURES) == "SSE4.2 AVX AVX2 FMA"
    assert install_and_run(tmp_path, pip_line(lab, "cluster"), FEATURES) == "SSE4.2"
    assert b"'wheelfarm coverage' says why" in http(f"{lab.url}/machines/odd/simple/minitf/")[1]
    assert visit(lab, "/machines/odd/simple/tensorflow/")[0] == 404, "the official wheel might crash there"


def test_uv_and_poetry_lock_and_install_from_a_machines_index(lab, fetched, tmp_path):
    url, version = f"{lab.url}/machines/new/simple/", lab.built["new"]["version"]
    project = '[project]\nname = "x"\nversion = "0"\nrequires-python = "==3.11.*"\ndependencies = ["minitf"]\n'
    tools = {"uv": (f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n', "sync"),
             "poetry": (f'[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "lab"\nurl = "{url}"\n',
                        "install")}
    for tool, (settings, command) in tools.items():
        (tmp_path / tool).mkdir()
        (tmp_path / tool / "pyproject.toml").write_text(project + settings)
        run([PYTHON, "-m", "venv", "--without-pip", tmp_path / tool / ".venv"])
        run([fetched(tool) / "bin" / tool, command], cwd=tmp_path / tool,
            env=clean_environment(tmp_path, UV_PYTHON_DOWNLOADS="never", POETRY_KEYRING_ENABLED="false"))
        assert run([tmp_path / tool / ".venv/bin/python", "-c", VERSION]).stdout.strip() == version
        assert lab.built["new"]["file"]["sha256"] in (tmp_path / tool / f"{tool}.lock").read_text()


def test_a_name_works_wherever_a_profile_does(lab):
    assert "avx2" in lab.json("plan", "--sample", "--for", "fast")["spec"]["isa"]
    assert "avx" not in lab.json("plan", "--sample", "--for", "cluster")["spec"]["isa"]
    assert lab.cli("wheels", "--for", "OLD").stdout.splitlines()[-1] == lab.built["old"]["pip_command"]
    assert "which the CPU lacks" in lab.cli("inspect", lab.built["new"]["id"], "--for", "old", expect=1).stdout
    (lab.home / "matrix.toml").write_text('sample = true\nfor = [["old"], ["fast"]]')
    assert [cell["verdict"] for cell in lab.json("submit", "-f", "matrix.toml", "--dry-run")["cells"]] == ["accept"] * 2
    assert json.loads(http(f"{lab.url}/api/v1/ranking?machine_names=new")[1])["entries"][0]["wheel"]["id"] == \
        lab.built["new"]["id"]
    assert [machine["name"] for machine in json.loads(http(f"{lab.url}/api/v1/machines?name=cluster")[1])["machines"]] \
        == ["new", "old"]
    for command in (["plan"], ["submit"], ["wheels"], ["inspect", lab.built["new"]["id"]]):
        said = one_line(lab.cli(*command, "--for", "olf", expect=2))
        assert "'olf'" in said and "machine" in said, command


def test_a_frozen_version_stays_installable_and_removing_a_machine_deletes_no_wheel(farm, fake_bazel, sample_wheel,
                                                                                    tmp_path):
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "desk")
    farm.cli("import", sample_wheel)
    (farm.home / "own.diff").write_text("--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+patched\n")
    farm.cli("build", "--sample", "--patch", "own.diff")
    assert listed(farm, "desk") == {}, "only release builds are offered"

    first = farm.json("build", "--sample")["wheel"]
    install_and_run(tmp_path, f"{pip_line(farm, 'desk')} && pip freeze >frozen.txt", "")
    better = farm.json("build", "--sample", "--isa", "ssse3")["wheel"]
    farm.restart()
    assert listed(farm, "desk") == {better["filename"]: None,
                                    first["filename"]: "it is not the best build for this machine"}
    assert install_and_run(tmp_path, pip_line(farm, "desk"), VERSION) == better["version"]
    assert install_and_run(tmp_path, pip_line(farm, "desk", "-r frozen.txt"), VERSION) == first["version"]

    farm.cli("admin", "yank", better["id"], "--reason", "wrong sums")
    assert listed(farm, "desk") == {better["filename"]: "wrong sums", first["filename"]: None}
    wheels = farm.json("wheels", "--all")["wheels"]
    farm.cli("machine", "remove", "desk")
    farm.cli("admin", "gc")
    assert http(f"{farm.url}/machines/desk/simple/")[0] == 404
    assert [(wheel["id"], wheel["state"]) for wheel in farm.json("wheels", "--all")["wheels"]] == \
        [(wheel["id"], wheel["state"]) for wheel in wheels]
    assert hashlib.sha256(http(first["url"])[1]).hexdigest() == first["file"]["sha256"]


def test_one_persons_settings_and_a_wheel_that_no_longer_runs_there_are_not_installed(farm, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "a", "Core 2 Duo, Python 3.11", "--group", "cluster")
    usual = farm.json("build", "--sample", "--for", "a")["wheel"]["filename"]
    farm.cli("build", "--sample", "--for", "a", "--feature", "xla=off")
    assert listed(farm, "cluster") == {usual: None}
    farm.cli("machine", "add", "older", "Athlon 64 X2, Python 3.11", "--group", "cluster")
    assert listed(farm, "cluster") == {} and listed(farm, "a") == {usual: None}


def test_retention_spares_what_an_index_has_offered(make_farm, fake_bazel):
    farm = make_farm(config="wheels_mb = 1")
    (farm.tree / "padding").write_text(random.Random(1).randbytes(1 << 20).hex())
    farm.edit("tensorflow/tools/pip_package/make_wheel.py", "members = {}",
              "members = {'minitf/padding': open('padding', 'rb').read()}")
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "old", "no SSE4, Python 3.11")
    offered, _, newest = (farm.finish(farm.submit("--isa", isa))["wheel"] for isa in ("none", "ssse3", "popcnt"))
    assert list(listed(farm, "old")) == [offered["filename"]]
    farm.cli("admin", "gc")
    assert [wheel["id"] for wheel in farm.json("wheels")["wheels"]] == [newest["id"], offered["id"]]


def test_dependencies_and_their_limits_come_with_the_wheel(make_farm, web_server, fast_venv, tmp_path):
    for version in ("1.0", "2.0"):
        write_package(web_server.directory, "helper", version, f"VERSION = {version}".encode())
    index = f"http://{web_server.address}/simple"
    farm = make_farm(config=f'package_index = "{index}"',
                     catalog=f'applies_to = "sample"\n{SAMPLE_CATALOG}[[era]]\npip_constraints = ["helper<2"]\n')
    farm.edit("tensorflow/tools/pip_package/make_wheel.py", "REQUIREMENTS = []", "REQUIREMENTS = ['helper']")
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]\npip_index_url = "{index}"\n{fast_venv}')
    farm.cli("machine", "add", "desk")
    built = farm.json("build", "--sample")
    [metadata] = [data for name, data in members_of(built["path"]).items() if name.endswith("/METADATA")]
    assert re.findall(rb"Requires-Dist: (.*)", metadata) == [b"helper", b"helper<2"]
    assert install_and_run(tmp_path, pip_line(farm, "desk"), "import minitf, helper; print(helper.VERSION)") == "1.0"

    environment = {"PIP_INDEX_URL": index, "PIP_TRUSTED_HOST": web_server.address}
    (tmp_path / "requirements.txt").write_text(
        farm.cli("get", built["wheel"]["id"], "--format", "requirements.txt", **environment).stdout)
    line = f"pip install --require-hashes --index-url {index} -r requirements.txt"
    assert install_and_run(tmp_path, line, "import minitf, helper; print(helper.VERSION)") == "1.0"


def test_a_gpu_machine_is_not_given_a_newer_wheel_that_leaves_its_gpu_idle(farm, cuda_version, cuda_wheel, fake_bazel,
                                                                           tmp_path):
    farm.cli("machine", "add", "t4", "Xeon E5-2680 v4, Tesla T4, Python 3.11")
    farm.cli("machine", "add", "pascal", "Xeon E5-2680 v4, GTX 1080, Python 3.11")
    worker = farm.start_worker("alpha", fake_bazel)
    plain = farm.json("build", "--sample")["wheel"]["filename"]
    assert listed(farm, "t4") == {plain: None}
    worker.stop()
    farm.start_worker("beta", fake_bazel_config(tmp_path / "tools", cuda_wheel))
    cuda = farm.json("build", "--sample", "--cuda", cuda_version, "--caps", "7.5,8.6")["wheel"]["filename"]
    assert [name for name, yanked in listed(farm, "t4").items() if not yanked] == [cuda]
    assert listed(farm, "pascal") == {plain: None}


def test_bad_names_and_profiles_get_a_clear_message_and_change_nothing(farm):
    (farm.home / "node.txt").write_text(NEW_LSCPU + nvidia_smi("NVIDIA GeForce RTX 4090"), encoding="utf-16")
    (farm.home / "old.txt").write_text(OLD_LSCPU)
    (farm.home / "gpu.txt").write_text(nvidia_smi("Tesla T4"))
    (farm.home / "junk.toml").write_bytes(b"\x00\xff[[")
    assert "AVX2; 1 x NVIDIA GeForce RTX 4090" in farm.cli("machine", "add", "n1", "node.txt", "--group", "a").stdout
    before = farm.json("machine", "list")
    for words, message in {
            ("add", "../x", "old.txt"): "cannot be a name", ("add", "this-machine", "old.txt"): "cannot be a name",
            ("add", "a", "old.txt"): "both a machine and a group",
            ("add", "n2", "old.txt", "--group", "n1"): "both a machine and a group",
            ("add", "n1", "gpu.txt"): "does not tell its CPU", ("add", "n1", "absent.toml"): "absent.toml",
            ("add", "n1", "junk.toml"): "junk.toml", ("add", "n1", "macos"): "not Linux on x86-64",
            ("remove", "a"): "is a group", ("remove", "n3"): "'n3'", ("list", "n3"): "'n3'"}.items():
        assert message in farm.cli("machine", *words, expect=2).stderr.splitlines()[-1], words
    farm.cli("machine", "remove", "n1", expect=4, **farm.user("alice"))
    farm.restart()
    assert farm.json("machine", "list") == before
    assert "AVX; no GPU" in farm.cli("machine", "add", "N1", "old.txt").stdout
    assert [(each["name"], each["groups"]) for each in farm.json("machine", "list")["machines"]] == [("n1", [])]
