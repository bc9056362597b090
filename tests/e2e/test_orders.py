"""Standing orders, the table of machines against releases, and batches."""

import contextlib
import json
import sqlite3

from fake_tools import pause_builds
from harness import SAMPLE_CATALOG, http, one_line, wait_until
from protocol import FakeWorker

OLD = "Core 2 Duo, Python 3.11"
OLDER = "Athlon 64 X2, Python 3.11"


def cells(farm, *words):
    return {row["machine"]: row["cells"] for row in farm.json("coverage", *words)["rows"]}


def wait_for(farm, machine, state, column=0):
    return wait_until(lambda: (cell := cells(farm)[machine][column])["state"] == state and cell, f"{machine}: {state}")


def jobs(farm):
    return farm.json("jobs")["jobs"]


def test_an_order_is_kept_fulfilled_as_machines_come_and_wheels_are_yanked(farm, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "a", OLDER, "--group", "cluster")
    farm.cli("machine", "add", "outside", OLD)
    farm.cli("order", "add", "daily", "--sample", "--tf", "2.8", "--for", "cluster")
    first = wait_for(farm, "a", "SERVED")
    assert cells(farm)["outside"][0]["wheel_id"] == first["wheel_id"]
    assert [(asker["user"], asker["priority"]) for asker in jobs(farm)[0]["askers"]] == [("standing orders", "LOW")]

    farm.cli("machine", "add", "twin", OLDER, "--group", "cluster")
    farm.cli("machine", "add", "b", OLD, "--group", "cluster")
    wait_until(lambda: len(jobs(farm)) == 2, "a job for the new machine")
    assert wait_for(farm, "b", "SERVED")["wheel_id"] != first["wheel_id"] == cells(farm)["twin"][0]["wheel_id"]

    farm.restart()
    farm.cli("admin", "yank", first["wheel_id"], "--reason", "a bad compiler")
    assert wait_for(farm, "a", "SERVED")["wheel_id"] != first["wheel_id"]
    assert [job["state"] for job in jobs(farm)] == ["SUCCEEDED"] * 3, "nothing is built twice"
    assert json.loads(http(f"{farm.url}/api/v1/coverage")[1]) == farm.json("coverage")


def test_a_failed_build_is_shown_and_not_repeated_until_someone_asks(farm, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    farm.configure_with("echo broken; exit 1")
    farm.cli("machine", "add", "a", OLDER)
    farm.cli("order", "add", "daily", "--sample", "--tf", "2.8")
    assert "'wheelfarm retry 1' tries it again" in wait_for(farm, "a", "FAILED")["detail"]
    farm.restart()
    farm.cli("machine", "add", "b", OLD)
    wait_for(farm, "b", "FAILED")
    farm.finish(farm.json("retry", 1)["job"]["id"])
    assert "'wheelfarm retry 3' tries it again" in wait_for(farm, "a", "FAILED")["detail"]
    assert len(jobs(farm)) == 3
    farm.cli("order", "add", "daily", "--sample", "--tf", "2.8")
    wait_until(lambda: len(jobs(farm)) == 5, "both builds to be tried again")


def test_a_wheel_with_other_settings_fulfils_only_an_order_for_those(farm, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "a", OLD)
    farm.cli("order", "add", "special", "--sample", "--tf", "2.8", "--feature", "xla=off")
    special = wait_for(farm, "a", "SERVED")["wheel_id"]
    farm.cli("order", "add", "usual", "--sample", "--tf", "2.8")
    assert wait_for(farm, "a", "SERVED", column=1)["wheel_id"] != special == cells(farm)["a"][0]["wheel_id"]


def test_a_wheel_for_a_lesser_cpu_fulfils_an_order_once_its_temporary_worker_has_gone(farm, fake_bazel):
    worker = farm.start_worker("alpha", fake_bazel)
    farm.cli("build", "--sample", "--isa", "sse3")
    worker.stop()
    farm.coordinator.stop()
    with contextlib.closing(sqlite3.connect(farm.state / "farm.db")) as database, database:
        database.execute("DELETE FROM workers")
    farm.start_coordinator()
    farm.cli("machine", "add", "a", OLD)
    farm.cli("order", "add", "daily", "--sample", "--tf", "2.8")
    assert cells(farm)["a"][0]["state"] == "SERVED"


def test_removing_an_order_cancels_only_the_jobs_that_nobody_else_wants(farm):
    for name, profile in {"a": OLD, "b": OLDER}.items():
        farm.cli("machine", "add", name, profile)
    shared = farm.submit("--for", "a")
    farm.cli("order", "add", "daily", "--sample", "--tf", "2.8")
    wait_until(lambda: len(jobs(farm)) == 2, "the order's jobs")
    assert cells(farm)["a"][0]["job_id"] == shared
    farm.cli("order", "remove", "daily")
    wait_until(lambda: [job["state"] for job in jobs(farm)] == ["CANCELLED", "WAITING"], "the withdrawal")
    assert farm.json("order", "list")["orders"] == []


def test_the_table_says_where_the_official_wheel_will_do_and_what_is_impossible(farm):
    for name, profile in {"modern": "Xeon E5-2680 v4, A100, driver 550.54, Python 3.11, Ubuntu 22.04",
                          "no-avx": "Xeon X5690, Python 3.11, Ubuntu 22.04",
                          "early": "Xeon E5-2680 v4, Python 3.7, Ubuntu 20.04"}.items():
        farm.cli("machine", "add", name, profile)
    table = cells(farm, "--tf", "2.19")
    assert {name: cell["state"] for name, [cell] in table.items()} == \
        {"modern": "OFFICIAL", "no-avx": "NOT_ORDERED", "early": "IMPOSSIBLE"}
    assert table["modern"][0]["pip_command"].startswith("pip install 'tensorflow[and-cuda]==2.19.1'")
    assert "it needs avx" in table["no-avx"][0]["detail"] and "3.7" in table["early"][0]["detail"]
    assert cells(farm)["early"][0]["version"] == "2.11.1", "that is the last release for Python 3.7"

    farm.cli("order", "add", "current", "--tf", "2.18-2.19")
    wait_until(lambda: len(jobs(farm)) == 2, "the builds for the machine without AVX")
    assert sorted(job["spec"]["version"] for job in jobs(farm)) == ["2.18.1", "2.19.1"]
    text = farm.cli("coverage").stdout
    assert all(words in text for words in ("official wheel will do: 2.19.1", "building: 2.18.1", "impossible"))
    farm.cli("order", "add", "current", "--tf", "2.19", "--for", "modern", "--always-build")
    wait_until(lambda: [job["spec"]["caps"] for job in jobs(farm) if job["state"] == "WAITING"] == [["compute_80"]],
               "one job")


def test_an_order_follows_the_catalog(farm):
    farm.cli("machine", "add", "a", "Xeon X5690, Python 3.12, Ubuntu 24.04")
    farm.cli("order", "add", "current")
    assert wait_for(farm, "a", "BUILDING")["version"] == "2.22.1"
    (farm.directory / "catalog.toml").write_text(SAMPLE_CATALOG + '[[release]]\nlatest = "2.23.0"\nlike = "2.22"\n')
    farm.restart()
    wait_until(lambda: [job["spec"]["version"] for job in jobs(farm) if job["state"] == "WAITING"] == ["2.23.0"],
               "a job for the new release alone")


def test_where_no_worker_has_a_machines_cpu_features_the_best_that_can_be_built_is_offered(farm):
    worker = FakeWorker(farm, "old")
    worker.description["machine"]["cpu_features"] = ["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"]
    worker.sync()
    farm.cli("machine", "add", "new", "Xeon E5-2680 v4, Python 3.9")
    submitted = farm.cli("submit", "--sample", "--for", "new")
    assert "no worker's CPU has all of the machine's features" in submitted.stderr and "avx2" in submitted.stderr
    isa = wait_until(worker.sync, "the job").spec.isa
    assert "sse4.2" in isa and "avx" not in isa


def test_bad_orders_get_a_clear_message(farm):
    for words, message in {("add", "x", "--tf", "9.9"): "9.9", ("add", "x", "--tf", "soon"): "'soon'",
                           ("add", "x", "--for", "absent"): "'absent'", ("add", "x", "--python", "three"): "three",
                           ("add", "a b"): "cannot be a name", ("remove", "x"): "no order is named 'x'"}.items():
        assert message in one_line(farm.cli("order", *words, expect=2)), words
    assert farm.json("order", "list")["orders"] == []


def test_a_batch_is_listed_awaited_and_retried(farm, fake_bazel):
    alice = farm.user("alice")
    pause_builds(farm)
    (farm.home / "matrix.toml").write_text('sample = true\nisa = ["none", "sse3"]')
    farm.cli("submit", "-f", "matrix.toml", **alice)
    farm.cli("cancel", 2, **alice)
    farm.start_worker("alpha", fake_bazel)
    waiting = farm.start_cli("wait", "batch-1")
    farm.resume(1)
    assert "'wheelfarm retry batch-1'" in waiting.communicate()[1] and waiting.returncode == 1
    assert "batch-1 cancelled: 2 cells, 1 cancelled, 1 succeeded" in farm.cli("batches").stdout
    assert farm.json("batches", "--user", "bob")["batches"] == []

    farm.cli("retry", "batch-1", expect=4, **farm.user("bob"))
    assert [cell["job_id"] for cell in farm.json("retry", "batch-1", **alice)["cells"]] == ["1", "3"]
    farm.resume(3)
    assert farm.json("wait", "batch-1")["state"] == "SUCCEEDED"
    assert json.loads(http(f"{farm.url}/api/v1/batches")[1]) == farm.json("batches")
    farm.cli("submit", "-f", "matrix.toml", "--force", **alice)
    for command in ("cancel", "retry", "cancel"):
        farm.cli(command, "batch-2")
    wait_until(lambda: farm.json("status", "batch-2")["state"] == "CANCELLED", "the administrator's own retries to end")
    assert "batch" in one_line(farm.cli("wait", "batch-9", expect=2))
