"""The commands that need no farm: plan, probe and explain."""

import json
import re
import shlex
import subprocess

import pytest
from harness import BIN, ROOT, clean_environment, with_haswell_cpu, one_line, run, path_with_gpu

PATCH = "--- a/configure\n+++ b/configure\n@@ -1 +1 @@\n-old\n+new\n"


@pytest.fixture
def local_cli(tmp_path):
    def call(*words, expect=0, **environment):
        return run([*with_haswell_cpu(tmp_path), BIN / "wheelfarm", *words], expect,
                   env=clean_environment(tmp_path, **environment), cwd=tmp_path)

    return call


def plan_of(local_cli, *words, expect=0, **environment):
    return json.loads(local_cli("plan", "--json", *words, expect=expect, **environment).stdout)


def test_a_plan_starts_no_farm_and_its_printed_flags_give_the_same_spec(local_cli, tmp_path):
    (tmp_path / "my fix's.diff").write_text(PATCH)
    words = ["--tf", "tf2.15", "--caps", "RTX", "4090", "--isa", "-mavx2", "--feature", "xla=off", "--pip", "numpy<2",
             "--bazel-flag=--copt=-DNAME=$(a b)", "--patch", "my fix's.diff"]
    text = local_cli("plan", *words).stdout
    assert "\n  TF_CUDA_COMPUTE_CAPABILITIES=sm_89,compute_89\n" in text and " '--copt=-DNAME=$(a b)' " in text
    again = shlex.split(re.search(r"^in full +wheelfarm build (.*)", text, re.MULTILINE)[1])
    assert plan_of(local_cli, *again)["spec_id"] == plan_of(local_cli, *words)["spec_id"] != ""
    assert not (tmp_path / ".local").exists()


def test_the_coordinators_catalog_decides_when_there_is_one(make_farm, local_cli):
    farm = make_farm(catalog='[[release]]\nlatest = "2.40.0"\nlike = "2.21"')
    assert plan_of(local_cli, "--tf", "2.40", expect=3)["nearest_flags"] == "--tf 2.22.1"
    planned = plan_of(local_cli, "--tf", "2.40", WHEELFARM_COORDINATOR=farm.grpc)
    assert planned == plan_of(local_cli, "--tf", "2.40", "--catalog", farm.directory / "catalog.toml")
    assert farm.json("submit", "--tf", "2.40")["job"]["spec_id"] == planned["spec_id"]
    assert "no coordinator answers" in local_cli("plan", "--tf", "2.21", WHEELFARM_COORDINATOR="127.0.0.1:1").stderr


def test_probed_profiles_give_one_spec_for_all_the_machines(local_cli, tmp_path):
    ada = path_with_gpu(tmp_path, "ada", 'echo "NVIDIA GeForce RTX 4090, 24564, 550.54.14, 8.9"')
    local_cli("probe", "-o", "ada.toml", PATH=ada)
    (tmp_path / "ada.json").write_text(local_cli("probe", "--json", PATH=ada).stdout, encoding="utf-16")
    (tmp_path / "old.toml").write_text('python = 3.11\r\nglibc = 2.20\r\ncpu_features = "avx fma"\r\n'
                                       'gpu_driver = "520.61.05"\r\n[[gpu]]\r\nname = "Tesla T4"\r\n', "utf-8-sig")
    here = plan_of(local_cli, "--tf", "2.15", "--for", "this-machine", PATH=ada)["spec"]
    assert here["caps"] == ["compute_89"] and "avx2" in here["isa"]
    assert plan_of(local_cli, "--tf", "2.15", "--isa", "native")["spec"]["isa"] == here["isa"]
    for name in ("ada.toml", "ada.json"):
        assert plan_of(local_cli, "--tf", "2.15", "--for", name)["spec"] == here

    both = plan_of(local_cli, "--tf", "2.15", "--for", "ada.toml", "old.toml")["spec"]
    assert (both["cuda"], both["caps"], both["glibc"]) == ("11.8", ["sm_75", "compute_89"], "2.20")
    assert "fma" in both["isa"] and "avx2" not in both["isa"]
    assert "'wheelfarm probe'" in one_line(local_cli("plan", "--tf", "2.15", "--for", "none.toml", expect=2))
    broken = path_with_gpu(tmp_path, "broken", "echo Driver/library version mismatch; exit 18")
    assert "mend the driver" in one_line(local_cli("probe", expect=1, PATH=broken))


def test_a_patch_counts_by_its_content_however_it_was_saved(local_cli, tmp_path):
    saved = {"a": PATCH.encode(), "crlf": PATCH.replace("\n", "\r\n").encode("utf-8-sig"),
             "powershell": PATCH.replace("\n", "\r\n").encode("utf-16"), "spaced": (PATCH + "\n\n").encode(),
             "other": PATCH.replace("new", "newer").encode()}
    ids = []
    for name, data in saved.items():
        (tmp_path / name).write_bytes(data)
        ids.append(plan_of(local_cli, "--sample", "--patch", name)["spec_id"])
    assert ids.count(ids[0]) == 4
    (tmp_path / "pasted").write_text(PATCH.strip())
    assert "if it is whole, end it with a line break" in one_line(
        local_cli("plan", "--sample", "--patch", "pasted", expect=2))
    (tmp_path / "page").write_text("<html>a page about the patch</html>")
    assert "not a unified diff" in one_line(local_cli("plan", "--sample", "--patch", "page", expect=2))
    assert "No such file" in one_line(local_cli("plan", "--sample", "--patch", "none", expect=2))


def test_a_requirements_file_is_its_lines(local_cli, tmp_path):
    (tmp_path / "requirements.txt").write_text("# ours\r\nMock\r\n\r\nnumpy < 2  # for the C API\r\n", "utf-8-sig")
    assert plan_of(local_cli, "--sample", "--pip", "requirements.txt")["spec"]["pip"] == ["mock", "numpy<2"]
    (tmp_path / "requirements.txt").write_text("mock\n-e .\n")
    assert "line 2" in one_line(local_cli("plan", "--sample", "--pip", "requirements.txt", expect=2))


def test_explain_reads_a_file_or_a_pipe(local_cli, tmp_path):
    log = ("\x1b[32mINFO:\x1b[0m Found 1 target...\r\n\x1b[31mERROR:\x1b[0m Compiling a.cc failed: (Exit 1)\r\n"
           "gcc: fatal error: Killed signal terminated program cc1plus\r\n")
    (tmp_path / "build.log").write_text(log)
    found = json.loads(local_cli("explain", "build.log", "--json").stdout)
    assert (found["cause"], found["retry"], found["lines"][-1]["number"]) == ("out-of-memory", "fewer-jobs", "3")
    piped = subprocess.run([BIN / "wheelfarm", "explain", "-"], input=log, capture_output=True, text=True).stdout
    assert found["fix"] in piped and "\x1b" not in piped
    assert "name a build's log" in one_line(local_cli("explain", "none.log", expect=2))
    assert "name a build's log" in one_line(local_cli("explain", ".", expect=2))


def test_the_manuals_examples_print_what_it_says(tmp_path):
    page = (ROOT / "docs/examples.md").read_text()
    for name in ("tensorflow.diff", "cuda.diff"):
        (tmp_path / name).write_text(PATCH)
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    examples = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(examples) >= 8
    for command, shown in examples:
        printed = subprocess.run([*with_haswell_cpu(tmp_path), "sh", "-c", command], cwd=tmp_path, capture_output=True,
                                 text=True, env=clean_environment(tmp_path, PATH=f"{BIN}:/usr/bin:/bin")).stdout
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
        assert re.search(pattern, " ".join(printed.split())), f"{command}\n{printed}"


@pytest.mark.parametrize("words, version", [
    (["--tf", "latest"], "2.22.1"), (["--tf", ">=2.15,<2.18"], "2.17.1"), (["--tf", "2.15-2.17"], "2.17.1"),
    (["--tf", "latest", "--python", "3.8"], "2.13.1"), (["--for", "Xeon X5690, Python 3.7"], "2.11.1"),
    (["--for", "Xeon X5690, 2x A100, driver 550.54, Python 3.11"], "2.22.1")])
def test_an_open_release_means_the_newest_that_can_work(tmp_path, words, version):
    planned = run([BIN / "wheelfarm", "plan", "--json", *words], env=clean_environment(tmp_path))
    assert json.loads(planned.stdout)["spec"]["version"] == version


def test_a_newer_glibc_in_the_request_does_not_hide_the_machines_own(tmp_path):
    planned = subprocess.run([BIN / "wheelfarm", "plan", "--json", "--tf", "2.21", "--glibc", "2.31", "--for",
                              "Xeon E5-2680 v4, CentOS 7"], env=clean_environment(tmp_path), capture_output=True)
    assert json.loads(planned.stdout)["official"]["fitness"]["reasons"] == [
        "it needs glibc 2.27, and the machine has 2.17"]
