"""A user's own code is sent whole or not at all, and only they read it."""

import hashlib
import io
import tarfile

import pytest

from harness import http, one_line
from protocol import Client, FakeWorker, fake_request
from repositories import commit, git

SECRET = "the secret idea"
PATCH = f"--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1,2 @@\n+{SECRET}\n+and more\n"
FAKE_FLAGS = ["--sample", "--python", "3.9", "--toolchain", "fake"]


def test_only_those_who_asked_read_a_patch_until_they_share_it(make_farm):
    farm = make_farm(config='patchers = "*"')
    ann, bob, cy = (farm.user(name) for name in ("ann", "bob", "cy"))
    worker = FakeWorker(farm, "alpha")
    worker.sync()
    (farm.home / "idea.patch").write_text(PATCH)
    farm.cli("submit", *FAKE_FLAGS, "--patch", "idea.patch", **ann)
    failing = worker.sync()
    log = f"wheelfarm: the import check failed: {SECRET}\n"
    worker.call("Workers/AppendLog", attempt_id=failing.attempt_id, data=log.encode())
    worker.call("Workers/FinishAttempt", attempt_id=failing.attempt_id, state="FAILED", failure=SECRET,
                report={"checks": [{"name": "import", "result": "FAILED", "detail": SECRET}]},
                profile={"slowest_actions": [{"description": SECRET}], "critical_path": [{"description": SECRET}]},
                diagnosis={"cause": "unknown", "retry": "no", "summary": SECRET, "fix": SECRET,
                           "lines": [{"number": 1, "text": SECRET}]})
    farm.cli("retry", "1", **ann)
    worker.succeed(worker.sync())
    wheel = farm.job(2)["wheel"]
    file = f"variants/{wheel['variant']}/files/{wheel['filename']}"
    guarded = ["api/v1/jobs/1/log", "api/v1/jobs/1/log/search?text=secret", "api/v1/jobs/1/log/line",
               f"api/v1/wheels/{wheel['id']}/provenance", f"{file}.provenance.json"]
    summaries = ["", "jobs", "jobs/1", "api/v1/jobs", "api/v1/jobs/1"]

    def statuses(user):
        return {http(f"{farm.url}/{path}", token=user.get("WHEELFARM_TOKEN"))[0] for path in guarded}

    def sees_secret(user):
        pages = [http(f"{farm.url}/{path}", token=user.get("WHEELFARM_TOKEN"))[1].decode() for path in summaries]
        client = Client(farm.grpc, user.get("WHEELFARM_TOKEN"))
        replies = [client.call("Farm/WatchJob", job_id=1), client.call("Farm/ListJobs")]
        return {SECRET in str(text).lower() for text in pages + replies}

    assert [statuses(user) for user in ({}, bob, ann, {"WHEELFARM_TOKEN": farm.token})] == [{401}, {403}, {200}, {200}]
    assert [sees_secret(user) for user in ({}, bob, ann)] == [{False}, {False}, {True}]
    assert b"SLSA statement</summary>" not in http(f"{farm.url}/wheels/{wheel['id']}")[1]
    assert http(f"{farm.url}/{file}")[0] == 200, "pip lines need no token"
    for words in (["logs", "1"], ["retry", "1"], ["get", wheel["id"], "--provenance"], ["explain", "1"]):
        assert "wheelfarm share" in farm.cli(*words, expect=4, **bob).stderr
    assert "'wheelfarm get job-1'" in farm.json("explain", "1", **ann)["fix"]
    assert "did not ask" in one_line(farm.cli("share", "1", expect=4, **bob))
    by_digest = {**fake_request(1), "patch": [{"sha256": hashlib.sha256(PATCH.encode()).hexdigest()}]}
    assert Client(farm.grpc, bob["WHEELFARM_TOKEN"]).outcome("Farm/Submit", request=by_digest).startswith("NOT_FOUND")

    farm.cli("submit", *FAKE_FLAGS, "--patch", "idea.patch", **cy)
    assert statuses(cy) == {200}
    farm.cli("share", "1", **ann)
    assert (statuses({}), sees_secret({})) == ({200}, {True})
    farm.cli("share", "2", "--undo", **ann)
    assert statuses(bob) == {403}


@pytest.mark.parametrize("cut", [len("+and more\n"), 4])
def test_a_patch_that_is_cut_short_is_refused_by_the_command_and_by_the_farm(farm, cut):
    (farm.home / "idea.patch").write_text(PATCH[:-cut])
    assert "cut short" in one_line(farm.cli("submit", "--sample", "--patch", "idea.patch", expect=2))
    client = Client(farm.grpc, farm.token)
    blob = client.call("Farm/Upload", [{"data": PATCH[:-cut].encode()}])
    assert "cut short" in client.outcome("Farm/Submit", request={"sample": True, "patch": [{"sha256": blob.sha256}]})


def names_sent(farm, *words):
    sha256 = farm.json("submit", "--sample", "--source", farm.tree, *words)["job"]["spec"]["source"]["tree_sha256"]
    archive = io.BytesIO((farm.state / "blobs" / sha256[:2] / sha256).read_bytes())
    return {name.removeprefix("./") for name in tarfile.open(fileobj=archive).getnames()}


def test_ignored_files_are_not_sent_and_nothing_else_is_left_out(farm):
    inner = farm.tree / "third_party/vendored"
    inner.mkdir(parents=True)
    for directory in (farm.tree, inner):
        (directory / ".gitignore").write_text(".env\nscratch/\ntracked.log\n")
        (directory / "scratch").mkdir()
        for name in (".env", "scratch/notes", "tracked.log", "kept"):
            (directory / name).write_text(name)
    (farm.tree / "bazel-notes").write_text("not one of Bazel's links")
    (farm.tree / ".gitattributes").write_text("kept export-ignore\n")
    (farm.tree / "link").symlink_to("tensorflow/../kept")
    moved_aside = inner.rename(farm.home / "vendored")
    commit(farm.tree)
    git(farm.tree, "add", "--force", "tracked.log")
    commit(farm.tree)
    as_committed = names_sent(farm)
    assert {"kept", "tracked.log", "link", "bazel-notes"} <= as_committed and not {".env", "scratch"} & as_committed
    assert names_sent(farm, "--ref", "main") - {"third_party"} == as_committed - {"third_party"}
    assert git(farm.tree, "status", "--porcelain") == ""

    commit(moved_aside.rename(inner))
    (farm.tree / "new\nfile").write_text("not yet added")
    vendored = {"third_party/vendored" + name for name in ("", "/.gitignore", "/kept")}
    assert names_sent(farm) == as_committed | vendored | {"new\nfile"}
    commit(farm.tree)
    assert names_sent(farm) == as_committed | vendored | {"new\nfile"}
    assert "the submodule third_party/vendored" in one_line(
        farm.cli("submit", "--sample", "--source", farm.tree, "--ref", "main", expect=2))
    inner.rename(farm.home / "away")
    inner.mkdir()
    assert "git submodule update" in one_line(farm.cli("submit", "--sample", "--source", farm.tree, expect=2))


@pytest.mark.parametrize("repository", ["..", "third_party"])
def test_ignored_files_are_not_sent_where_the_repository_is_around_the_tree_or_within_it(farm, repository):
    git(farm.tree / repository, "init")
    (farm.tree / repository / ".git/info/exclude").write_text(".env\n")
    for name in (".env", "kept"):
        (farm.tree / "third_party" / name).write_text(name)
    assert {"third_party/.env", "third_party/kept"} & names_sent(farm) == {"third_party/kept"}


@pytest.mark.parametrize("target", ["../elsewhere", "/usr/include", "up/..", ".env"])
def test_a_link_to_what_would_not_be_sent_is_refused(farm, target):
    (farm.tree / ".gitignore").write_text(".env\n")
    (farm.tree / ".env").write_text("private")
    (farm.tree / "up").symlink_to(".")
    commit(farm.tree)
    (farm.tree / "link").symlink_to(target)
    assert f"link is a link to {target}" in one_line(farm.cli("submit", "--sample", "--source", farm.tree, expect=2))


def test_a_fork_with_a_submodule_fails_before_it_is_built(farm, web_server):
    fork = farm.tree.rename(web_server.directory / "fork.git")
    head = commit(fork)
    git(fork, "update-index", "--add", "--cacheinfo", f"160000,{head},vendored")
    git(fork, "commit", "-m", "a submodule")
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]')
    job = farm.finish(farm.submit("--source", f"http://{web_server.address}/fork.git"))
    assert job["state"] == "FAILED" and "the submodule vendored" in farm.log(job["id"])
