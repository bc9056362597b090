"""The dashboard, in real Chromium."""

import pytest
from selenium.webdriver.common.keys import Keys

from fake_tools import pause_builds
from harness import PYTHON, install_and_run, wait_until
from machines import NEW_LSCPU, OLD_LSCPU, nvidia_smi
from protocol import ALL_ORIGINS, Client, FakeWorker, fake_request

HOSTILE = """<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>{{title}}&amp;"""
PATCH = "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+patched\n"


def start_fake_job(farm, worker, number=1, **more):
    Client(farm.grpc, farm.token).call("Farm/Submit", request={**fake_request(number), **more})
    return wait_until(worker.sync, "the job")


def append_log(worker, assignment, offset, data):
    return worker.call("Workers/AppendLog", attempt_id=assignment.attempt_id, offset=offset, data=data).size_bytes


def test_from_the_form_to_an_installed_wheel(make_farm, fake_bazel, browser, tmp_path):
    farm = make_farm(config='patchers = ["alice"]')
    pause_builds(farm)
    patch = tmp_path / "<img src=x onerror=alert(1)>.patch"
    patch.write_bytes(PATCH.replace("\n", "\r\n").encode())
    # Under a host name the page is not a secure context, so it has no navigator.clipboard.
    browser.open(farm.url.replace("127.0.0.1", "farm.lab.example") + "/request")
    browser.type("tf", "2.18")
    browser.wait_for_text("#verdict", "This can be built")
    browser.type("python", "3.13")
    browser.wait_for_text("#verdict", "This cannot work")
    assert browser.count("#submit") == 0
    browser.find("#nearest").click()
    browser.wait_for_text("#verdict", "This can be built")
    assert browser.find("[name=python]").get_property("value") == "3.12"
    browser.type("tf", "")
    browser.type("python", "")
    browser.find("[name=sample]").click()
    browser.wait_for_text("#verdict", "minitf")
    browser.click("Sign in to submit")
    browser.type("token", farm.make_token("alice", "submitter") + Keys.ENTER)
    browser.wait_for_text("#verdict", "minitf")
    browser.click("Tools, source and patches")
    browser.find("[name=patch]").send_keys(str(patch))
    browser.wait_for_text("#verdict", "--patch")
    browser.click("Submit")

    browser.wait_for_text("#activity", "worker is connected")
    browser.run("window.wasNeverReloaded = true")
    farm.start_worker("alpha", fake_bazel)
    browser.wait_for_text("#log-text", "wheelfarm: configure")
    assert "wheelfarm: verify" not in browser.text("#log-text")
    farm.resume(1)
    browser.wait_for_text("#log-text", "wheelfarm: verify")
    browser.wait_for_text("#state", "succeeded")
    assert browser.run("return window.wasNeverReloaded")
    assert patch.name in browser.text("#details") and browser.count("main img") == 0
    assert {"patch", "configure", "build", "verify"} <= set(browser.text("#timeline").split())
    browser.click("build")
    browser.wait_for_text("#log-text mark", "wheelfarm: build: bazel")

    browser.click("Copy")
    browser.wait_for_text("#wheel", "Copied")
    line = browser.clipboard()
    assert line == farm.job(1)["wheel"]["pip_command"]
    assert install_and_run(tmp_path, line, "import minitf; print(minitf.__name__)", PYTHON) == "minitf"
    browser.find("#wheel .line a").click()
    browser.wait_for_text("#checks", "matmul")
    assert "alpha" in browser.text("#provenance")


def test_text_from_users_and_builds_stays_text(farm, browser):
    worker = FakeWorker(farm, "fake")
    worker.description["machine"]["gpus"] = [{"name": HOSTILE, "capability": "8.6"}]
    assignment = start_fake_job(farm, worker)
    append_log(worker, assignment, 0, f"\x1b[31m{HOSTILE}\x1b[0m\n".encode() + b"\xff\xfe\n")
    worker.call("Workers/FinishAttempt", attempt_id=assignment.attempt_id, state="FAILED", failure=HOSTILE,
                progress={"steps": [{"name": HOSTILE}]}, profile={"slowest_actions": [{"description": HOSTILE}]},
                diagnosis={"cause": "unknown", "retry": "no", "summary": HOSTILE, "fix": HOSTILE,
                           "lines": [{"number": 1, "text": HOSTILE}]})
    farm.cli("admin", "drain", "fake", "--reason", HOSTILE)

    for page, parts in {"/": ["main"], "/jobs": ["#jobs"], "/workers": ["#workers"],
                        "/jobs/1": ["#diagnosis h2", "#diagnosis pre", "#timeline .steps", "#timeline .profile",
                                    "#log-text"]}.items():
        browser.open(farm.url + page)
        for part in parts:
            browser.wait_for_text(part, HOSTILE)
        assert browser.count("main img, main script:not([src])") == 0 and "owned" not in browser.driver.title
    assert browser.run("return document.querySelector('#job section').id") == "diagnosis"
    browser.type("text", "<SCRIPT>" + Keys.ENTER)
    browser.wait_for_text("#log-matches", "1: " + HOSTILE)
    for page in ("jobs", "wheels", "request"):
        browser.open(f"{farm.url}/{page}")
        browser.type("tf", '">' + HOSTILE + Keys.ENTER)
        browser.wait_for_text(".notice", "<img")
        assert browser.find("[name=tf]").get_property("value") == '">' + HOSTILE
        assert browser.count("main img") == 0


@pytest.mark.parametrize("ended", [False, True], ids=["running", "archived"])
def test_a_log_of_100_mb_is_searched_and_paged_but_never_loaded_whole(farm, browser, ended):
    worker = FakeWorker(farm, "fake")
    assignment = start_fake_job(farm, worker)
    size = 0
    for block in range(100):
        lines = (b"[%07d] Compiling tensorflow/core/kernels/some_op.cc %s\n" % (block * 10_000 + n + 1, b"." * 50)
                 for n in range(10_000))
        size = append_log(worker, assignment, size, b"".join(lines))
        worker.sync()
    assert size > 100 << 20
    if ended:
        farm.cli("cancel", 1)
        wait_until(lambda: not list((farm.state / "logs").iterdir()), "the log to be archived")

    browser.open(farm.url + "/jobs/1")
    browser.wait_for_text("#log-text", "[1000000]")
    browser.press("/")
    browser.press("[0765432]", Keys.ENTER)
    browser.wait_for_text("#log-text mark", "[0765432]")
    assert browser.text("#log-matches").startswith("765432: [0765432]")
    for _ in range(8):
        first = browser.text("#log-text")[:9]
        browser.run("document.getElementById('log-text').scrollTop = 0")
        wait_until(lambda: browser.text("#log-text")[:9] != first, "an earlier piece")
    numbers = [int(line[1:8]) for line in browser.text("#log-text").split("\n") if line]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers))) and len(numbers) < 3000
    browser.click("Start")
    browser.wait_for_text("#log-text", "[0000001]")
    browser.click("End")
    browser.wait_for_text("#log-text", "[1000000]")
    if not ended:
        append_log(worker, assignment, size, b"one more\n")
        browser.wait_for_text("#log-text", "one more")


def test_a_private_farm_with_tls_is_cancelled_and_retried_by_keyboard(make_farm, browser):
    farm = make_farm(config="private_reads = true", tls=True)
    token = farm.make_token("alice", "submitter")
    farm.cli("submit", "--sample", WHEELFARM_TOKEN=token)

    def tab_to(label):
        for _ in range(30):
            browser.press(Keys.TAB)
            if browser.driver.switch_to.active_element.text == label:
                return
        pytest.fail(f"no Tab leads to {label}")

    browser.open(farm.url + "/jobs/1")
    assert "minitf" not in browser.text()
    browser.press("wf_wrong", Keys.ENTER)
    browser.wait_for_text(".notice", "does not know this token")
    browser.type("token", f" {token} " + Keys.ENTER)
    browser.wait_for_text("#state", "waiting")
    [cookie] = browser.driver.get_cookies()
    assert cookie["httpOnly"] and cookie["secure"] and token not in cookie["value"]
    tab_to("Cancel")
    farm.cli("submit", "--sample")
    browser.wait_for_text("#job", "alice and admin")
    assert browser.driver.switch_to.active_element.text == "Withdraw"  # The update left the focus where it was.
    farm.cli("cancel", 1)
    browser.wait_for_text("#job .actions", "Cancel")
    browser.press(Keys.ENTER)
    browser.driver.switch_to.alert.accept()
    browser.wait_for_text("#state", "cancelled")
    tab_to("Retry")
    browser.press(Keys.ENTER)
    browser.wait_for_text("h1", "#2")
    assert [(entry["user"], entry["address"]) for entry in farm.json("admin", "audit")["entries"][:2]] == [
        ("alice", "127.0.0.1")] * 2
    farm.cli("admin", "revoke", "alice")
    browser.wait_for_text("h1", "Sign in")


def test_a_pip_line_says_what_a_farm_with_tls_needs(make_farm, fast_venv, browser, sample_wheel):
    farm = make_farm(tls=True)
    farm.start_worker("alpha", fast_venv)
    browser.open(f"{farm.url}/wheels/{farm.json('import', sample_wheel)['wheel']['id']}")
    assert f"wheelfarm login {farm.url}" in browser.text() and "SSL_CERT_FILE" in browser.text()


def test_another_site_cannot_use_a_signed_in_browser(farm, browser, web_server):
    farm.submit()
    browser.open(farm.url)
    browser.sign_in(farm.token)
    (web_server.directory / "trap.html").write_text(
        f'<form method="post" action="{farm.url}/jobs/1/cancel"><button>Win</button></form>')
    # Another port of the same host is the same site to a cookie.
    browser.open(f"http://127.0.0.1:{web_server.server_port}/trap.html")
    browser.click("Win")
    browser.wait_for_text("main", "site sent this form")
    assert farm.job(1)["state"] == "WAITING"


def test_a_pasted_machine_finds_its_wheels_or_its_request(farm, browser):
    worker = FakeWorker(farm, "fake", origins=ALL_ORIGINS)
    worker.description["machine"]["cpu_features"] = farm.json("plan", "--sample", "--isa", "haswell")["spec"]["isa"]
    worker.succeed(start_fake_job(farm, worker, isa="avx2,fma"),
                   requirements={"platform": "linux-x86_64", "python": "3.9", "isa": ["avx", "avx2", "fma"]})
    browser.open(farm.url + "/wheels")
    browser.find("#grid td a").click()
    browser.find("#grid [aria-current]")
    assert browser.count("#list li") == 1

    def match(text):
        browser.open(farm.url + "/wheels")
        browser.click("Which run on my machine?")
        browser.paste("machine", text)
        browser.click("Match")
        browser.find("#offer, .notice")

    match(NEW_LSCPU)
    assert browser.text("#best .badge") == "runs there" and "pip install" in browser.text("#best")
    match(farm.cli("probe").stdout)
    assert "needs Python 3.9" in browser.text("#list")
    match(NEW_LSCPU + nvidia_smi("NVIDIA GeForce ..."))
    assert "nvidia-smi -L" in browser.text(".notice")
    match(OLD_LSCPU + nvidia_smi("NVIDIA GeForce RTX 4090") + "Python 3.10.12\n")
    assert "avx2 and fma, which the CPU lacks" in browser.text("#list") and "pip install" not in browser.text("#list")
    assert all(words in browser.text("#machine") for words in ("capability 8.9", "not read: line 1", "not tell glibc"))
    command = browser.text("#offer > .command code")
    assert all(words in command for words in ("--caps compute_89", "--isa avx,", "--python 3.10")), command
    browser.click("Open this request")
    browser.wait_for_text("#verdict code:not(#official *)", command)
    browser.click("Sign in to submit")
    browser.type("token", farm.token + Keys.ENTER)
    browser.find("#submit")
    assert browser.text("#verdict code:not(#official *)") == command


def test_the_overview_follows_the_farm_and_no_page_is_wider_than_a_phone(farm, browser):
    browser.resize(360, scheme="dark")
    browser.open(farm.url)
    dark = browser.run("return getComputedStyle(document.body).backgroundColor")
    browser.find("#theme").click()
    browser.open(farm.url)
    assert browser.run("return getComputedStyle(document.body).backgroundColor") != dark
    worker = FakeWorker(farm, "a-worker-with-a-long-name." * 2)
    worker.succeed(start_fake_job(farm, worker))
    assignment = start_fake_job(farm, worker, 2)
    worker.call("Workers/AppendLog", attempt_id=assignment.attempt_id, data=b"x" * 500 + b"\n",
                progress={"step": "build", "actions_done": 30, "actions_total": 120, "actions_on_helpers": 6})
    Client(farm.grpc, farm.token).call("Farm/Submit", request=fake_request(3))
    browser.wait_for_text("#queue", "Every worker that can take it is busy")
    browser.wait_for_text("#running", "build 30/120")
    assert "6 actions running on helpers" in browser.text("#running")
    assert browser.find("#running progress").get_property("value") == 25 and " left" in browser.text("#running")

    for page in ("", "jobs", "jobs/1", "jobs/2", "wheels", "wheels/job-1", "workers", "request?tf=2.15&cudnn=8",
                 "sign-in", "no/such/page"):
        browser.open(f"{farm.url}/{page}")
        assert browser.run("return document.documentElement.scrollWidth") <= 360, page
        assert browser.run("return [...document.querySelectorAll('input:not([type=hidden]), select, textarea')]"
                           ".every(field => field.labels.length || field.ariaLabel)"), page
    browser.open(farm.url)
    farm.coordinator.stop()
    browser.find("#offline:not([hidden])")
    farm.start_coordinator()
    browser.find("#offline[hidden]")
