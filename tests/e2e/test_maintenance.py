"""Retention, fsck, backup and restore, and transfers that break."""

import contextlib
import hashlib
import os
import pathlib
import random
import shutil
import time

from harness import BIN, clean_environment, http, install_and_run, one_line, run, wait_until
from flaky_link import FlakyLink
from wheels import members_of, write_wheel


def padded(wheel, path, megabytes, seed=0):
    return write_wheel(path, {**members_of(wheel), "minitf/padding": random.Random(seed).randbytes(megabytes << 20)})


def blob(farm, sha256):
    return farm.state / "blobs" / sha256[:2] / sha256


def backdate_blobs(farm):
    for path in farm.state.glob("blobs/*/*"):
        os.utime(path, (time.time() - 7200,) * 2)


def test_gc_enforces_the_size_limit_and_spares_what_is_pinned(make_farm, fast_venv, sample_wheel, tmp_path):
    farm = make_farm(config="wheels_mb = 3")
    farm.start_worker("alpha", fast_venv)
    pinned, old, new = [farm.json("import", padded(sample_wheel, tmp_path / f"{n}.whl", 1, n))["wheel"]
                        for n in range(3)]
    assert "is pinned" in farm.cli("admin", "pin", pinned["filename"]).stdout
    backdate_blobs(farm)

    planned = farm.json("admin", "gc", "--dry-run")["items"]
    assert len(farm.json("wheels")["wheels"]) == 3 and blob(farm, old["file"]["sha256"]).exists()
    assert farm.json("admin", "gc")["items"] == planned

    assert sorted(item["kind"] for item in planned) == 3 * ["input"] + 2 * ["wheel"]
    assert [wheel["id"] for wheel in farm.json("wheels")["wheels"]] == [new["id"], pinned["id"]]
    assert http(old["index_url"])[0] == 404 and not blob(farm, old["file"]["sha256"]).exists()
    assert "over their limit of 3 MB" in one_line(farm.cli("get", old["id"], expect=2))
    assert farm.job(old["job_id"])["wheel"]["state"] == "REMOVED"
    assert farm.json("admin", "fsck")["problems"] == []
    assert "import it again" in one_line(farm.cli("rebuild", old["id"], expect=3))
    assert "-2-cp311" in farm.json("import", tmp_path / "1.whl")["wheel"]["filename"]


def test_fsck_finds_each_kind_of_fault_and_a_backup_or_a_repair_fixes_it(farm, fast_venv, sample_wheel, tmp_path):
    farm.start_worker("alpha", fast_venv)
    first = farm.json("import", sample_wheel)["wheel"]
    farm.cli("admin", "backup", tmp_path / "backup")
    second = farm.json("import", padded(sample_wheel, tmp_path / "b.whl", 0))["wheel"]
    assert "all is well" in farm.cli("admin", "fsck").stdout
    assert farm.json("inspect", first["id"])["requirements"] == farm.json("inspect", sample_wheel)["requirements"]

    blob(farm, first["file"]["sha256"]).unlink()
    with open(blob(farm, second["file"]["sha256"]), "r+b") as file:
        file.write(b"rot")
    orphan = blob(farm, first["file"]["sha256"]).with_name("stray")
    orphan.write_text("stray")

    def problems(*flags, expect):
        return {problem["path"].split("/")[-1]: problem["kind"]
                for problem in farm.json("admin", "fsck", *flags, expect=expect)["problems"]}

    assert problems(expect=1) == \
        {first["file"]["sha256"]: "missing", second["file"]["sha256"]: "damaged", "stray": "orphaned"}
    assert "admin fsck" in farm.cli("get", second["id"], expect=1).stderr and list(farm.home.iterdir()) == []
    assert len(farm.json("admin", "backup", tmp_path / "late", expect=1)["lost"]) == 2

    assert "stop it" in one_line(farm.cli("admin", "restore", tmp_path / "backup", "--state", farm.state, expect=2))
    farm.coordinator.stop()
    farm.cli("admin", "restore", tmp_path / "backup", "--state", farm.state)
    farm.start_coordinator()
    assert problems("--repair", expect=0) == {second["file"]["sha256"]: "damaged", "stray": "orphaned"}
    assert [wheel["id"] for wheel in farm.json("wheels")["wheels"]] == [first["id"]]
    backdate_blobs(farm)
    farm.cli("admin", "gc")
    assert problems(expect=0) == {"stray": "orphaned"}
    farm.cli("admin", "gc", "--orphans")
    assert problems(expect=0) == {}

    for sidecar in ("metadata_sha256", "provenance_sha256"):
        blob(farm, first[sidecar]).unlink()
    assert len(problems("--repair", expect=0)) == 2 and problems(expect=0) == {}
    assert farm.json("get", first["id"])["wheel"]["state"] == "PUBLISHED" \
        and blob(farm, first["metadata_sha256"]).exists()


def test_a_backup_is_never_mixed_with_another_farm(farm, fast_venv, sample_wheel, tmp_path):
    farm.start_worker("alpha", fast_venv)
    farm.cli("import", sample_wheel)
    backup = tmp_path / "backup"
    farm.cli("admin", "backup", backup)
    before = {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}
    other_farm = clean_environment(tmp_path, WHEELFARM_HOME=str(tmp_path / "private"))

    assert "of another farm" in one_line(run([BIN / "wheelfarm", "admin", "backup", backup], 3, env=other_farm))

    assert {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()} == before
    shutil.copytree(tmp_path / "private/coordinator", tmp_path / "fresh")
    assert "another farm's" in one_line(farm.cli("admin", "restore", backup, "--state", tmp_path / "fresh", expect=2))


def test_a_backup_of_a_busy_farm_restores_whole(farm, fake_bazel, tmp_path):
    worker = farm.start_worker("alpha", fake_bazel)
    built = farm.json("build", "--sample")
    farm.cli("admin", "pin", built["wheel"]["id"])
    backup = tmp_path / "my backup"
    farm.cli("admin", "backup", backup)
    farm.configure_with("echo half way; sleep 1000")
    running = farm.submit()
    wait_until(lambda: "half way\n" in farm.log(running), "the build to start")

    second = farm.json("admin", "backup", backup)

    assert int(second["copied_bytes"]) < sum(path.stat().st_size for path in backup.rglob("*") if path.is_file())
    run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=backup)
    before = [farm.json("wheels"), farm.job("1"), farm.log("1"), farm.log(running)]
    worker.kill()
    farm.coordinator.kill()
    shutil.rmtree(farm.state)
    run([BIN / "wheelfarm", "admin", "restore", backup, "--state", farm.state], env=clean_environment(tmp_path))
    farm.start_coordinator()
    farm.token = (farm.state / "admin.token").read_text().strip()

    assert [farm.json("wheels"), farm.job("1"), farm.log("1"), farm.log(running)] == before
    assert farm.json("admin", "fsck")["problems"] == []
    assert install_and_run(tmp_path, built["pip_command"], "import minitf; print(minitf.__version__)") == "2.8.0"
    farm.start_worker("alpha", fake_bazel)
    wait_until(lambda: len(farm.job(running)["attempts"]) == 2, "the job to run again")
    farm.cli("cancel", running)
    assert farm.json("rebuild", built["wheel"]["id"])["job"]["build_number"] == 2

    for place in (farm.state, farm.tree):
        assert "something else than a backup" in one_line(farm.cli("admin", "backup", place, expect=2))
    assert "no finished backup" in \
        one_line(farm.cli("admin", "restore", farm.tree, "--state", tmp_path / "a", expect=2))
    (backup / "farm.db").write_text("rot")
    assert "database is missing or damaged" in \
        one_line(farm.cli("admin", "restore", backup, "--state", tmp_path / "a", expect=1))


def test_each_transfer_of_a_wheel_resumes_where_its_link_broke(farm, fast_venv, sample_wheel, tmp_path):
    """No connection carries the whole wheel, so a transfer that started afresh would never end."""
    wheel = padded(sample_wheel, tmp_path / "large.whl", 40)
    with contextlib.closing(FlakyLink(farm.grpc, max_bytes=25 << 20)) as link:
        farm.grpc = link.address
        farm.start_worker("alpha", fast_venv)

        imported = farm.json("import", wheel)
        (farm.home / f".{imported['wheel']['file']['sha256']}.part").write_bytes(b"left by something else")
        path = pathlib.Path(farm.json("get", imported["wheel"]["id"])["path"])

        assert link.breaks >= 4 and len(imported["job"]["attempts"]) == 1
        assert hashlib.sha256(path.read_bytes()).hexdigest() == imported["wheel"]["file"]["sha256"]
        assert list(farm.home.iterdir()) == [path] and list((farm.state / "blobs/partial").iterdir()) == []


def test_a_coordinator_does_not_start_on_a_store_whose_database_is_lost(farm, fast_venv, sample_wheel, tmp_path):
    worker = farm.start_worker("alpha", fast_venv)
    wheel = farm.json("import", sample_wheel)["wheel"]
    farm.cli("admin", "backup", tmp_path / "backup")
    worker.stop()
    farm.coordinator.stop()
    database = farm.state / "farm.db"
    whole = database.read_bytes()

    one_page_lost = whole[:-4096] + bytes(4096)
    for contents in (b"", b"another program's file" * 100, whole[:100] + bytes(len(whole) - 100), one_page_lost, None):
        for path in farm.state.glob("farm.db*"):
            path.unlink()
        if contents is not None:
            database.write_bytes(contents)
        refusal = one_line(run(farm.coordinator_command(), 1))
        assert f"wheelfarm admin restore BACKUP --state {farm.state}" in refusal
        assert (database.read_bytes() if database.exists() else None) == contents

    farm.cli("admin", "restore", tmp_path / "backup", "--state", farm.state)
    farm.start_coordinator()
    backdate_blobs(farm)
    farm.cli("admin", "gc")
    assert farm.json("get", wheel["id"])["wheel"]["file"] == wheel["file"]


def test_nothing_is_deleted_because_of_an_older_or_a_foreign_database(farm, fast_venv, sample_wheel, tmp_path):
    farm.cli("admin", "backup", tmp_path / "early")
    worker = farm.start_worker("alpha", fast_venv)
    farm.cli("import", sample_wheel)
    farm.cli("admin", "backup", tmp_path / "late")
    worker.stop()
    farm.coordinator.stop()
    (farm.state / "layers/ab").mkdir()
    (farm.state / "layers/ab" / ("ab" * 32)).write_text("a layer that only the newer database knows")
    files = {*farm.state.glob("blobs/??/*"), *farm.state.glob("layers/??/*")}
    for path in files:
        os.utime(path, (0, 0))
    run([BIN / "wheelfarm", "jobs"], env=clean_environment(tmp_path, WHEELFARM_HOME=str(tmp_path / "other")))
    wait_until(lambda: not (tmp_path / "other/coordinator/farm.db-wal").exists(), "the other farm to stop")

    shutil.copy(tmp_path / "other/coordinator/farm.db", farm.state)
    assert "its database is another farm's" in one_line(run(farm.coordinator_command(), 1))

    shutil.copy(tmp_path / "early/farm.db", farm.state)
    farm.start_coordinator()
    farm.cli("admin", "fsck", "--repair")
    assert farm.json("admin", "gc")["orphans_left"] == str(len(files))
    assert "too old to know" in one_line(farm.cli("admin", "backup", tmp_path / "late", expect=3))
    (tmp_path / "late/NEWEST_WHEEL").unlink()  # A backup in format 1 has none.
    assert "too old to know" in one_line(farm.cli("admin", "backup", tmp_path / "late", expect=3))
    run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path / "late")
    assert all(path.exists() for path in files)


def test_a_worker_deletes_only_its_own_files(farm):
    theirs = [farm.directory / "alpha" / name for name in ("attempts/thesis/draft", "store/items/notes/draft")]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("a person's")
    farm.start_worker("alpha")
    assert all(path.exists() for path in theirs)
