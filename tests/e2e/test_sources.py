"""Tags, refs, forks, local trees, patches and pip requirements."""

import pathlib
import shutil

import pytest
from harness import install_and_run, last_attempt, one_line
from repositories import commit, git
from wheels import native_library, write_package


def test_a_release_is_cloned_through_the_proxy_only_from_a_host_that_is_allowed(make_farm, fake_bazel, web_server,
                                                                                fork):
    farm = make_farm(catalog=f'[[project]]\nname = "ours"\nlike = "sample"\ngit = "{fork.url}"')
    fork(farm.tree)
    git(farm.tree, "tag", "-a", "v2.8.0", "-m", "a release")

    denying = farm.start_worker("alpha", fake_bazel)
    job = farm.json("build", "--source", "ours", expect=1)["job"]
    assert (job["diagnosis"]["cause"], len(job["attempts"])) == ("download-failed", 1)
    assert f'add "{fork.host}" to private_hosts' in farm.log("1")
    assert web_server.requested == []

    denying.stop()
    farm.start_worker("beta", f'private_hosts = ["{fork.host}"]\n' + fake_bazel)
    assert farm.json("build", "--source", "ours")["job"]["spec"]["source"]["git"]["tag"] == "v2.8.0"


def test_a_branch_is_pinned_when_it_is_submitted(farm, fork):
    farm.configure_with("echo first edition; exit 1")
    first = fork(farm.tree)
    git(farm.tree, "tag", "-a", "marked", "-m", "an annotated tag")
    job_id = farm.submit("--source", fork.url, "--ref", "main")
    assert farm.job(job_id)["spec"]["source"]["git"]["commit"] == first
    for same in ([], ["--ref", "marked"], ["--ref", first.upper()]):
        assert farm.submit("--source", fork.url, *same) == job_id

    farm.configure_with("echo second edition; exit 1")
    fork(farm.tree)
    later = farm.submit("--source", fork.url, "--ref", "main")
    farm.start_worker("alpha", f'private_hosts = ["{fork.host}"]')
    assert "first edition" in farm.finish(job_id)["failure"]
    assert "second edition" in farm.finish(later)["failure"]

    git(farm.tree, "branch", "marked")
    for ref, says in (("nowhere", "no branch or tag 'nowhere'"), (first[:8], "all 40 digits"), ("marked", "both")):
        assert says in one_line(farm.cli("submit", "--sample", "--source", fork.url, "--ref", ref, expect=3))
    assert "cannot ask" in one_line(farm.cli("submit", "--sample", "--source", "http://127.0.0.1:1/a", expect=3))


def test_a_local_tree_says_its_own_release_and_bazel(farm):
    tree = shutil.copytree(farm.tree, farm.home / "my tree")
    (tree / "tensorflow/core/public").mkdir()
    (tree / "tensorflow/core/public/version.h").write_text(
        "#define TF_MAJOR_VERSION 2\n#define TF_MINOR_VERSION 9\n#define TF_PATCH_VERSION 0\n")
    (tree / ".bazelversion").write_text("5.1.1\n# a comment\n")
    commit(tree)
    (tree / "tensorflow/tf_version.bzl").write_text('TF_VERSION = "2.23.0"\n')
    specs = [farm.json("submit", "--source", "my tree", *ref)["job"]["spec"] for ref in (["--ref", "main"], [])]
    assert [(spec["version"], spec["bazel"]) for spec in specs] == [("2.9.0", "5.1.1"), ("2.23.0", "5.1.1")]
    assert "give --ref a branch" in one_line(farm.cli("submit", "--source", tree, "--ref", "nowhere", expect=2))
    assert "has no ./configure" in one_line(farm.cli("submit", "--tf", "2.8", "--source", ".", expect=2))


@pytest.mark.slow
def test_a_patched_tree_builds_with_a_patched_toolkit_and_extra_packages(farm, web_server, cuda_version, tmp_path):
    write_package(web_server.directory, "helper", "1.0", b"GREETING = 'from pip'")
    address = web_server.address
    farm.start_worker("alpha", f'private_hosts = ["{address}"]\npip_index_url = "http://{address}/simple"')
    header = pathlib.Path("/usr/local/cuda/include/cuda_runtime.h")
    before = header.read_bytes()
    (farm.home / "cuda.diff").write_text(
        "--- a/include/cuda_runtime.h\n+++ b/include/cuda_runtime.h\n@@ -0,0 +1,2 @@\n+#pragma once\n"
        '+extern const char kMark[] = "from the toolkit";\n')
    api = "tensorflow/tools/api/create_python_api.py"
    (farm.home / "api.diff").write_text(f"--- {api}.orig\n+++ {api}\n@@ -2,0 +3 @@\n"
                                        "+import helper; print(f'said = {helper.GREETING!r}')\n")
    farm.edit("third_party/toolchain/configure.bzl", '(".dev0+selfbuilt" if snapshot else "")', '"rc1"')

    built = farm.json("build", "--sample", "--source", farm.tree, "--cuda", cuda_version, "--caps", "7.5",
                      "--patch", "api.diff", "--toolchain-patch", "cuda.diff", "--pip", "helper")
    assert built["wheel"]["filename"].startswith("minitf-2.8.0rc1+")
    assert install_and_run(tmp_path, built["pip_command"], "import minitf; print(minitf.said)") == "from pip"
    assert b"from the toolkit" in native_library(built["path"])
    assert header.read_bytes() == before
    assert f'CUDA_TOOLKIT_PATH="{header.parents[1].resolve()}"' in farm.log("1")

    farm.edit("third_party/toolchain/configure.bzl", '"rc1"', '""')
    clean = farm.json("build", "--sample", "--cuda", cuda_version, "--caps", "7.5")
    assert b"from the toolkit" not in native_library(clean["path"])
    assert last_attempt(clean["job"])["toolchain_fingerprint"] != last_attempt(built["job"])["toolchain_fingerprint"]


@pytest.mark.parametrize("flag, diff, says", [
    ("--patch", "--- a/WORKSPACE\n+++ b/WORKSPACE\n@@ -1,0 +1 @@\n+# fine\n@@ -4 +5 @@\n-absent\n+new\n",
     "patch 1 does not apply: hunk #2 of WORKSPACE does not match near line 5"),
    ("--patch", "--- old/absent.cc\n+++ new/absent.cc\n@@ -1 +1 @@\n-a\n+b\n", "there is no file new/absent.cc"),
    ("--patch", "--- a/configure\n+++ b/configure\n@@ -1 +1,2 @@\n+# added\n #!/",
     "hunk #1 of configure does not match"),
    ("--toolchain-patch", "--- /usr/include/stdio.h\n+++ /tmp/stdio.h\n@@ -7 +7 @@\n-absent\n+new\n",
     "toolchain patch 1 does not apply: hunk #1 of usr/include/stdio.h does not match"),
    ("--toolchain-patch", "--- a/absent.h\n+++ b/absent.h\n@@ -1 +1 @@\n-a\n+b\n", "has no file b/absent.h"),
], ids=["hunk", "file", "cut in context", "toolchain hunk", "toolchain file"])
def test_a_patch_that_does_not_apply_fails_before_configure_and_names_the_hunk(farm, flag, diff, says):
    (farm.home / "fix.diff").write_text(diff)
    farm.start_worker("alpha")
    job = farm.finish(farm.submit(flag, "fix.diff"))
    assert says in job["failure"] and says in job["diagnosis"]["summary"]
    assert (job["diagnosis"]["cause"], len(job["attempts"])) == ("bad-configuration", 1)
    assert "wheelfarm: configure:" not in farm.log("1")


def test_each_kind_of_diff_lands_where_it_was_made(farm):
    new_file = "--- {}\n+++ {}\n@@ -0,0 +1 @@\n+added\n"
    (farm.tree / "my file").write_text("moved\n")
    diffs = [new_file.format("old/tensorflow/one", "new/tensorflow/one"),
             "diff --git c/two i/two\nnew file mode 100644\n" + new_file.format("/dev/null", "i/two"),
             new_file.format("/dev/null", "tensorflow/three"),
             "diff --git a/my file b/my other\nsimilarity index 100%\nrename from my file\nrename to my other\n",
             "diff --git a/old/two b/new/two\n--- a/old/two\n+++ b/new/two\n@@ -1 +1 @@\n-added\n+changed\n"]
    for number, diff in enumerate(diffs):
        (farm.home / f"{number}.diff").write_text(diff)
    farm.configure_with("cat tensorflow/one two tensorflow/three 'my other' | xargs; exit 1")
    farm.start_worker("alpha")
    job = farm.finish(farm.submit("--patch", *(f"{number}.diff" for number in range(len(diffs)))))
    assert job["failure"].endswith(": added changed added moved")


def test_a_toolchain_patch_finds_its_file_among_those_of_one_name_or_says_that_it_cannot(farm, cuda_version):
    include = pathlib.Path("/usr/local/cuda/include")
    lines = (include / "crt/host_config.h").read_text().splitlines()
    place = next(number for number, line in enumerate(lines) if "unsupported GNU version" in line)
    farm.configure_with(f"cd {include} && grep -l MENDED host_config.h crt/host_config.h; exit 1")
    farm.start_worker("alpha")

    def outcome(old_name, hunk):
        (farm.home / "fix.diff").write_text(f"--- {old_name}\n+++ host_config.h\n{hunk}\n+// MENDED\n")
        return farm.finish(farm.submit("--cuda", cuda_version, "--toolchain-patch", "fix.diff"))["failure"]

    assert outcome(include / "crt/host_config.h", "@@ -0,0 +1 @@").endswith(": crt/host_config.h")
    matching_hunk = f"@@ -{place + 1} +{place + 1} @@\n-{lines[place]}"
    assert outcome("host_config.h.orig", matching_hunk).endswith(": crt/host_config.h")
    assert "write its whole path" in outcome("host_config.h.orig", "@@ -0,0 +1 @@")


def test_a_requirement_from_git_is_pinned_too(farm, fork):
    head = fork(farm.tree)
    job = farm.job(farm.submit("--pip", f"git+{fork.url}@main#egg=helper"))
    assert job["spec"]["pip"] == [f"git+{fork.url}@{head}#egg=helper"]
