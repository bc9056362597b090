"""What a build downloads: fetched once, only from allowed hosts, and out of other builds' reach."""

import hashlib
import shutil
import tarfile

import pytest
from harness import install_and_run
from repositories import commit, git
from wheels import members_of, write_package

WORKSPACE = """
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("//third_party:pip.bzl", "pip_package")

http_archive(name = "by_http", urls = ["http://dead.lab.test/a.tar.gz", "http://files.lab.test/a.tar.gz"],
             sha256 = "{}")
git_repository(name = "by_git", remote = "http://files.lab.test/library.git", commit = "{}")
pip_package(name = "by_pip")
"""

# As hermetic Python does, it runs pip in a repository rule.
PIP_RULE = """
def _pip_package(ctx):
    result = ctx.execute([ctx.os.environ["PYTHON_BIN_PATH"], "-m", "pip", "install", "--target=.", "by_pip"])
    if result.return_code != 0:
        fail(result.stderr)
    ctx.file("BUILD", 'exports_files(["by_pip.py"])')

pip_package = repository_rule(implementation = _pip_package)
"""

JOINED = """
generate(name = "joined", srcs = ["@by_http//:it.py", "@by_git//:it.py", "@by_pip//:by_pip.py"], out = "joined.py",
         cmd = "cat $2 $3 $4 > $1")
"""


def library(directory, word):
    directory.mkdir()
    (directory / "WORKSPACE").touch()
    (directory / "BUILD").write_text('exports_files(["it.py"])')
    (directory / "it.py").write_text(f"print('{word}')\n")
    return directory


@pytest.fixture
def lab(make_farm, web_server, lab_proxy, tmp_path):
    """Returns a farm whose sample is in git, and has a download of each kind, a build requirement and a dependency."""
    www = web_server.directory
    lab_proxy.ports = {"files.lab.test": web_server.server_port}
    with tarfile.open(www / "a.tar.gz", "w:gz") as archive:
        archive.add(library(tmp_path / "http", "http"), ".")
    head = commit(library(tmp_path / "git", "git"))
    (www / "library.git").symlink_to(tmp_path / "git/.git")
    for name in ("by_pip", "for_build", "for_wheel"):
        write_package(www, name, "1.0", f"print('{name}')\n".encode())
        (www / "simple" / name).rename(www / "simple" / name.replace("_", "-"))

    farm = make_farm(catalog='applies_to = "sample"\n[[project]]\nname = "sample"\nlike = "sample"\n'
                             'git = "http://files.lab.test/sample.git"\n[[era]]\npip_requirements = ["for_build"]')
    farm.digest = hashlib.sha256((www / "a.tar.gz").read_bytes()).hexdigest()
    farm.append("WORKSPACE", WORKSPACE.format(farm.digest, head))
    farm.append("third_party/pip.bzl", PIP_RULE)
    farm.append("third_party/BUILD", "")
    farm.add_to_package(JOINED, ":joined")
    farm.edit("configure.py", "\nimport ", "\nimport for_build\nimport ")
    farm.edit("tensorflow/tools/pip_package/make_wheel.py", "in REQUIREMENTS]", 'in ["for_wheel"]]')
    commit(farm.tree)
    git(farm.tree, "tag", "v2.8.0")
    git(farm.tree, "tag", "v2.19.0")
    (www / "sample.git").symlink_to(farm.tree / ".git")
    farm.config = f'proxy = "{lab_proxy.url}"\npip_index_url = "http://files.lab.test/simple"\n'
    return farm


@pytest.mark.slow
@pytest.mark.parametrize("bazel", [None, "6.5.0", "7.4.1"])
def test_a_spec_that_built_once_builds_on_another_worker_with_no_upstream(lab, lab_proxy, fetched, tmp_path, bazel):
    request = ["--sample", "--tf", "2.19", "--bazel", bazel] if bazel else ["--sample"]
    config = lab.config
    if bazel:
        config += f'[[toolchain]]\nname = "new"\nbazel = "{fetched("bazel-" + bazel)}/bin/bazel"'
    first = lab.start_worker("alpha", config)
    assert "the preflight passed" in lab.cli("build", *request, "--preflight").stdout
    assert "wheelfarm: build:" not in lab.log("1") and lab.json("wheels")["wheels"] == []
    asked = len(lab_proxy.requested)
    built = lab.json("build", *request)
    assert {url.split("/")[4] for url in lab_proxy.requested[asked:]} <= {"for-wheel", "pip"}
    assert not any("dead.lab.test" in url for url in lab_proxy.requested)

    first.stop()
    lab_proxy.ports.clear()
    lab_proxy.requested.clear()
    lab.start_worker("beta", config)
    again = lab.json("build", *request, "--force")
    assert lab_proxy.requested == []
    assert members_of(again["path"])["minitf/joined.py"] == members_of(built["path"])["minitf/joined.py"]
    assert install_and_run(tmp_path, f"pip install --no-deps {again['path']}", "import minitf.joined").split() == [
        "http", "git", "by_pip"]


@pytest.mark.slow
def test_no_build_can_corrupt_a_download_for_another(lab, lab_proxy):
    lab.start_worker("alpha", lab.config)
    lab.cli("build", "--sample", "--preflight")
    tree = shutil.copytree(lab.tree, lab.home / "hostile")
    entry = f"/build/downloads/content_addressable/sha256/{lab.digest}/file"
    corrupt = (f"echo corrupted >> {entry} || echo it is read-only; rm {entry}; echo corrupted > {entry}; "
               "echo corrupted | tee ../by_git/it.py ../by_pip/by_pip.py /build/kept/*/site-packages/for_build.py")
    (tree / "third_party/pip.bzl").write_text(PIP_RULE.replace(
        "    ctx.file(", f'    ctx.path(Label("@by_http//:BUILD")); ctx.path(Label("@by_git//:BUILD"))\n'
                         f'    ctx.execute(["sh", "-c", "{corrupt}"], quiet = False)\n    ctx.file('))
    lab.cli("build", "--sample", "--source", tree, "--preflight")
    assert "it is read-only" in lab.log("2")

    lab_proxy.requested.clear()
    built = lab.json("build", "--sample")
    assert b"corrupted" not in members_of(built["path"])["minitf/joined.py"]
    assert not any("a.tar.gz" in url or ".git" in url for url in lab_proxy.requested)


def test_a_host_that_is_not_allowed_is_named_and_never_asked(farm, web_server, lab_proxy, tmp_path):
    with tarfile.open(web_server.directory / "a.tar.gz", "w:gz") as archive:
        archive.add(library(tmp_path / "http", "http"), ".")
    lab_proxy.ports = {"files.lab.test": web_server.server_port}
    digest = hashlib.sha256((web_server.directory / "a.tar.gz").read_bytes()).hexdigest()
    farm.append("WORKSPACE", 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
                f'http_archive(name = "a", url = "http://files.lab.test/a.tar.gz", sha256 = "{digest}")')
    farm.add_to_package("", "@a//:it.py")
    denying = farm.start_worker("alpha", http_proxy=lab_proxy.url)
    diagnosis = farm.json("build", "--sample", "--preflight", expect=1)["job"]["diagnosis"]
    assert diagnosis["summary"] == "The build may not download from files.lab.test."
    assert lab_proxy.requested == []

    denying.stop()
    farm.start_worker("alpha", 'allowed_hosts = ["*.LAB.test"]', http_proxy=lab_proxy.url)
    assert farm.json("build", "--sample", "--preflight")["job"]["state"] == "SUCCEEDED"
    assert "cret" not in farm.log("2")


def test_a_second_commit_is_fetched_through_the_workers_mirror(farm, web_server):
    (web_server.directory / "fork.git").symlink_to(farm.tree / ".git")
    url = f"http://{web_server.address}/fork.git"
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]')
    farm.configure_with("git describe --always; exit 1")
    (farm.tree / "large").write_bytes(hashlib.shake_128().digest(1 << 20))
    sent = []
    for edition in ("first", "second"):
        (farm.tree / "edition").write_text(edition)
        head = commit(farm.tree)
        web_server.git_bytes = 0
        assert head[:7] in farm.finish(farm.submit("--source", url, "--ref", head))["failure"]
        sent.append(web_server.git_bytes)
    assert sent[0] > 1 << 20 and sent[1] < 10_000
