"""Times a log of 100 MB in Chromium, beside zstdgrep on the same archive.

usage: bwrap --dev-bind / / --unshare-net /usr/bin/python3 -B tests/bench/logs.py
"""

import contextlib
import hashlib
import pathlib
import statistics
import sys
import tempfile
import time

from selenium.webdriver.common.keys import Keys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from browser import Browser  # noqa: E402
from harness import Farm, run, wait_until  # noqa: E402
from protocol import Client, FakeWorker, fake_request  # noqa: E402


def median_ms(work, prepare=lambda: None):
    seconds = []
    for _ in range(5):
        prepare()
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return f"{statistics.median(seconds) * 1000:.0f} ms"


def write_log(farm):
    worker = FakeWorker(farm, "fake")
    Client(farm.grpc, farm.token).call("Farm/Submit", request=fake_request(1))
    attempt_id, size = worker.sync().attempt_id, 0
    for block in range(100):
        lines = (f"[{number:07}] Compiling tensorflow/core/kernels/{hashlib.md5(b'%d' % number).hexdigest()}.cc; "
                 "3s processwrapper-sandbox\n" for number in range(block * 10_000 + 1, block * 10_000 + 10_001))
        data = "".join(lines).encode()
        size = worker.call("Workers/AppendLog", attempt_id=attempt_id, offset=size, data=data).size_bytes
    print(f"{size >> 20} MB")


def measure(browser, farm, state):
    def show():
        browser.open(farm.url + "/jobs/1")
        browser.wait_for_text("#log-text", "[1000000]")

    def search():
        browser.press(Keys.ENTER)
        browser.wait_for_text("#log-text mark", "[0999000]")

    searched = median_ms(search, prepare=lambda: show() or browser.type("text", "0999000]"))
    print(f"{state}: open {median_ms(show)}, search {searched}")


with (tempfile.TemporaryDirectory() as scratch, contextlib.closing(Farm(pathlib.Path(scratch))) as farm,
      contextlib.closing(Browser(f"{scratch}/chromium")) as browser):
    write_log(farm)
    measure(browser, farm, "running")
    farm.cli("cancel", 1)
    wait_until(lambda: not list((farm.state / "logs").iterdir()), "the log to be archived")
    measure(browser, farm, "archived")
    archive = max((farm.state / "blobs").rglob("*"), key=lambda path: path.stat().st_size)
    print("zstdgrep:", median_ms(lambda: run(["zstdgrep", "-inF", "0999000]", archive])))
