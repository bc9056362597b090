"""Takes pictures of every page: empty and busy, wide and narrow, light and dark. docs/dashboard.png is one of them.

usage: bwrap --dev-bind / / --unshare-net /usr/bin/python3 -B tests/screenshots.py DIRECTORY

One worker really builds the sample. The others are fake, and the month of history is made up.
"""

import contextlib
import pathlib
import random
import sqlite3
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parent / "e2e"))
from browser import Browser  # noqa: E402
from harness import Farm, wait_until  # noqa: E402
from machines import OLD_LSCPU, nvidia_smi  # noqa: E402
from protocol import Client, FakeWorker  # noqa: E402

PAGES = ["", "jobs", "batches", "wheels", "machines", "workers", "request", "sign-in"]
LOOKS = {"wide": (1280, "light"), "narrow": (390, "dark")}
BUILDS = [("2.15", "8.6"), ("2.15", ""), ("2.13", "7.5,8.0"), ("2.8.1", "7.5"), ("2.18", "9.0"), ("2.18", ""),
          ("2.19", "8.9"), ("2.17", "8.0,9.0"), ("2.16", "8.6"), ("2.20", "9.0")]


def shoot(browser, path):
    for look, (width, scheme) in LOOKS.items():
        browser.resize(width, 700, scheme)
        browser.run("document.getElementById('log-text')?.style.setProperty('height', '490px')")
        time.sleep(0.3)
        browser.resize(width, browser.run("return document.documentElement.scrollHeight"), scheme)
        browser.driver.save_screenshot(f"{path}-{look}.png")


def shoot_pages(browser, farm, pages, prefix):
    for page in pages:
        browser.open(f"{farm.url}/{page}")
        shoot(browser, f"{prefix}-{''.join(c if c.isalnum() else '-' for c in page)[:20] or 'overview'}")


def fake_worker(farm, name, gpu, capability):
    worker = FakeWorker(farm, name)
    isa = farm.json("plan", "--sample", "--isa", "x86-64-v4")["spec"]["isa"]
    worker.description.update(origins=["download", "conda", "image"], toolchains=[], machine={
        "cores": 32, "memory_mb": 128 << 10, "free_disk_mb": 900 << 10, "cpu_features": isa, "gpu_driver": "550.54",
        "gpus": [{"name": gpu, "capability": capability}] * 2})
    return worker


def make_busy(farm):
    real = farm.start_worker("laptop")
    farm.finish(farm.submit("--isa", "avx2,fma"))
    farm.append("tensorflow/python/BUILD", "\nthis is not Starlark\n")
    farm.finish(farm.submit())
    real.stop()
    workers = [fake_worker(farm, "node1", "A100", "8.0"), fake_worker(farm, "node2", "RTX 4090", "8.9")]
    teams = [Client(farm.grpc, farm.make_token(name, "submitter")) for name in ("vision", "speech")]
    for number, (release, caps) in enumerate(BUILDS):
        request = {"tf": release, "caps": caps, "isa": "avx2,fma", "python": "3.10"}
        teams[number % 2].call("Farm/Submit", request=request)
        if number >= 8:
            continue
        worker = workers[max(0, number - 6)]
        assignment = wait_until(worker.sync, "a job")
        worker.call("Workers/OpenCache", attempt_id=assignment.attempt_id, toolchain_fingerprint="f")
        if number < 6:
            worker.succeed(assignment, requirements={"isa": ["avx2", "fma"]})
    make_up_history(farm)
    for share, worker in enumerate(workers, 1):
        wait_until(lambda: worker.outcome("Workers/Sync", worker=worker.description, run_id="run") == "OK", "the farm")
        worker.call("Workers/AppendLog", attempt_id=worker.sync().attempt_id, data=b"Compiling\n", progress={
            "step": "build", "actions_done": 8300 * share, "actions_total": 24_150, "steps": [{"name": "build"}]})


def make_up_history(farm):
    chance = random.Random(1)
    farm.coordinator.stop()
    with contextlib.closing(sqlite3.connect(farm.state / "farm.db")) as database, database:
        database.execute("UPDATE attempts SET start_us = start_us - 5400e6 WHERE job_id > 2")
        database.execute("UPDATE jobs SET create_us = create_us - 5500e6 WHERE id BETWEEN 3 AND 10")
        for number in range(60):
            cached = chance.randrange(24_000)
            end_us = int((time.time() - chance.randrange(30) * 86400) * 1e6)
            database.execute("INSERT INTO builds VALUES (?, ?, '', ?, 18000000, ?, ?)",
                             (1000 + number, end_us, 18_000_000 - 700 * cached, cached, 24_150 - cached))
    farm.start_coordinator()


def main(output):
    output.mkdir(parents=True, exist_ok=True)
    with (tempfile.TemporaryDirectory() as scratch, contextlib.closing(Farm(pathlib.Path(scratch))) as farm,
          contextlib.closing(Browser(f"{scratch}/chromium")) as browser):
        shoot_pages(browser, farm, PAGES + ["jobs/1"], output / "empty")
        make_busy(farm)
        browser.open(farm.url)
        browser.sign_in(farm.token)
        shoot_pages(browser, farm, PAGES[:4] + ["jobs/1", "jobs/2", "jobs/9", "wheels/job-1", "request?tf=2.15&caps=T4",
                                                "request?python=3.13&tf=2.18&cudnn=8"], output / "busy")
        browser.open(f"{farm.url}/wheels")
        browser.click("Which run on my machine?")
        browser.paste("machine", OLD_LSCPU + nvidia_smi("Tesla T4"))
        browser.click("Match")
        browser.find("#offer")
        shoot(browser, output / "busy-match")


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
