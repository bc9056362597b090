"""The dashboard preserves a whole request, and says what the command says. These tests use real Chromium."""

import signal

from selenium.webdriver.common.keys import Keys

from harness import http, wait_until
from machines import NEW_LSCPU, OLD_LSCPU, nvidia_smi
from protocol import ALL_ORIGINS, FAKE_RELEASE, Client, FakeWorker, build_with, fake_request

PATCH = "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+patched\n"


def value_of(browser, name):
    return browser.find(f"[name={name}]").get_property("value")


def test_a_whole_request_survives_the_nearest_link_signing_in_a_retry_and_editing(make_farm, browser, tmp_path):
    farm = make_farm(config='patchers = ["alice"]')
    token = farm.make_token("alice", "submitter")
    (tmp_path / "fix.patch").write_text(PATCH)
    browser.open(farm.url + "/request")
    browser.type("tf", "2.15")
    browser.type("cuda", "11.2")
    browser.click("For a machine")
    browser.paste("machine", NEW_LSCPU + nvidia_smi("NVIDIA GeForce RTX 4090"))
    browser.click("Tools, source and patches")
    browser.find("[name=patch]").send_keys(str(tmp_path / "fix.patch"))
    browser.find("[name=priority]").send_keys("high")
    browser.find("[name=force]").click()
    browser.find("[name=preflight]").click()
    browser.type("cuda", "9.0")
    wait_until(lambda: "cuda=9.0" in browser.driver.current_url, "the address")
    browser.wait_for_text("#verdict", "This cannot work")
    assert "--" not in browser.text("#verdict")
    assert b"This cannot work" in http(browser.driver.current_url.replace("cuda=9.0", "cuda=10.0"))[1]

    browser.find("#nearest").click()
    browser.wait_for_text("#verdict code:not(#official *)", "--patch fix.patch")
    command = browser.text("#verdict code:not(#official *)")
    assert "--caps compute_89" in command and command.endswith("--force --preflight --priority high")
    assert b"Choose fix.patch again" in http(browser.driver.current_url)[1], "a colleague has no such file"
    browser.click("Sign in to submit")
    browser.type("token", token + Keys.ENTER)
    browser.find("#submit")
    assert browser.text("#verdict code:not(#official *)") == command
    browser.click("Submit")
    browser.wait_for_text("#state", "waiting")

    def request_of(job):
        return job["spec"], job["preflight"], job["forced"], job["askers"][0]["priority"]

    first = request_of(farm.job(1))
    assert (len(first[0]["patches"]), first[0]["caps"], *first[1:]) == (1, ["compute_89"], True, True, "HIGH")
    farm.cli("cancel", 1)
    browser.wait_for_text("#details", "Cancelled by\nadmin")
    browser.click("Retry")
    browser.wait_for_text("h1", "#2")
    farm.cli("cancel", 2)
    browser.run("sessionStorage.clear()")
    browser.click("Edit this request")
    browser.click("Submit")
    browser.wait_for_text("h1", "#3")
    assert request_of(farm.job(2)) == request_of(farm.job(3)) == first


def test_signing_in_keeps_a_patch_beside_a_field_that_cannot_be_read(farm, browser, tmp_path):
    (tmp_path / "fix.patch").write_text(PATCH)
    browser.open(farm.url + "/request?sample=true")
    browser.click("For a machine")
    browser.paste("machine", "nothing of a machine")
    browser.click("Tools, source and patches")
    browser.find("[name=patch]").send_keys(str(tmp_path / "fix.patch"))
    wait_until(lambda: "carried_patch" in browser.driver.current_url, "the address")
    browser.sign_in(farm.token)
    browser.type("machine", "")
    browser.wait_for_text("#verdict code:not(#official *)", "--patch fix.patch")
    browser.click("Submit")
    browser.wait_for_text("#state", "waiting")
    assert len(farm.job(1)["spec"]["patches"]) == 1


def test_a_dead_worker_and_its_job_are_shown_as_absent_and_a_failed_job_can_be_edited(make_farm, browser):
    farm = make_farm(config="lease_seconds = 4")
    farm.configure_with("echo started; sleep 1000")
    worker = farm.start_worker("alpha")
    farm.submit("--priority", "low")
    browser.open(farm.url)
    browser.wait_for_text("#workers", "busy")
    assert "1 workers" not in browser.text()
    worker.kill()
    browser.wait_for_text("#running", "worker absent")
    browser.wait_for_text("#workers", "absent")
    assert " left" not in browser.text("#running") and browser.find("#workers progress").get_property("value") == 0

    FakeWorker(farm, "alpha").sync()
    browser.open(farm.url + "/workers")
    assert browser.count("#workers .card") == 1
    farm.cli("cancel", 1)
    farm.configure_with("exit 1")
    farm.start_worker("beta")
    assert farm.finish(farm.submit("--priority", "low", "--isa", "sse3"))["state"] == "FAILED"
    browser.open(farm.url + "/jobs/2")
    browser.click("Edit this request")
    assert (value_of(browser, "isa"), value_of(browser, "priority")) == ("sse3", "low")


def test_submitting_shows_the_outcome(make_farm, browser):
    farm = make_farm(config="high_per_user = 0")
    worker = FakeWorker(farm, "alpha")
    wheel = build_with(worker, Client(farm.grpc, farm.token), FAKE_RELEASE)
    form = farm.url + "/request?sample=true&python=3.9&toolchain=fake"
    browser.open(form)
    browser.sign_in(farm.token)
    browser.click("Submit")
    browser.wait_for_text("#answer", "already in the store")
    browser.open(form + "&isa=avx2")
    browser.click("Submit")
    browser.wait_for_text("#meanwhile", wheel.pip_command)
    browser.open(form + "&isa=avx&priority=high")
    browser.click("Submit")
    browser.wait_for_text("#verdict", "This was not submitted")
    assert "can be built" not in browser.text("#verdict")
    assert "leave \u201cPriority\u201d out" in browser.text("#verdict")

    browser.driver.delete_all_cookies()
    browser.click("Submit")
    browser.wait_for_text("#verdict", "Sign in to submit")
    assert "Sign in" in browser.text("#account") and value_of(browser, "isa") == "avx"


def test_the_finder_answers_as_the_command_does_and_survives_the_back_button(farm, browser):
    worker, client = FakeWorker(farm, "alpha", origins=ALL_ORIGINS), Client(farm.grpc, farm.token)
    wheels = [build_with(worker, client, request) for request in (FAKE_RELEASE, fake_request(1))]

    def match(text, **fields):
        (farm.home / "node.txt").write_text(text)
        browser.open(farm.url + "/wheels")
        for name, value in fields.items():
            browser.type(name, value)
        browser.click("Which run on my machine?")
        browser.paste("machine", text)
        browser.click("Match")
        browser.find("#offer")

    match(NEW_LSCPU + nvidia_smi("NVIDIA Unheard Of 9") + "Python 3.9.2\n")
    assert wheels[0].pip_command in browser.text("#best") and "admin's own build" in browser.text("#list")
    assert browser.run("return document.querySelector('#best code').getBoundingClientRect().bottom < innerHeight")
    browser.find("#best .line a").click()
    browser.wait_for_text("main", "Provenance")
    browser.driver.back()
    browser.wait_for_text("#best", wheels[0].pip_command)

    match(NEW_LSCPU + "Python 3.14.0\n")
    assert browser.text("#offer > .command code") in farm.cli("wheels", "--for", "node.txt", expect=1).stdout
    assert "--tf 2.22" in browser.text("#offer > .command code")
    farm.cli("wheels", "--for", "node.txt", "--python", "3.9")
    match(OLD_LSCPU + nvidia_smi("NVIDIA GeForce RTX 4090"), tf="1.15")
    assert "The nearest that can" in browser.text("#offer")
    match(NEW_LSCPU, tf="2.23.0")
    assert "untried" in browser.text("#offer > .warn")

    worker.description["machine"] |= {"memory_mb": 99_999, "free_disk_mb": 999_999, "cpu_features": ["sse3"]}
    worker.sync()
    older_than_the_sample = build_with(worker, client, {"tf": "2.7", "python": "3.9", "toolchain": "fake"})
    match(NEW_LSCPU + "Python 3.9.2\n")
    assert older_than_the_sample.pip_command in browser.text("#best")


def test_lists_filter_count_and_page_as_people_expect(make_farm, browser):
    farm = make_farm(config='patchers = "*"\nprivate_reads = true')
    token = farm.make_token("alice", "submitter")
    alice, worker = Client(farm.grpc, token), FakeWorker(farm, "alpha")
    worker.description["toolchains"][0] |= {"cuda": "11.2.2", "cudnn": "8.1.0", "gcc": "7.3.1"}
    build_with(worker, alice, {**FAKE_RELEASE, "caps": "8.6", "cuda": "11.2"})
    for number in range(51):
        alice.call("Farm/Submit", request=fake_request(number))
    Client(farm.grpc, farm.token).call("Farm/Submit", request=fake_request(99))
    browser.open(farm.url + "/jobs?tf=2.8&user=Alice")
    browser.type("token", token + Keys.ENTER)
    browser.wait_for_text("#count", "52 jobs")
    browser.click("Next page")
    wait_until(lambda: browser.count("#jobs li") == 2, "the second page")
    browser.click("Previous page")
    wait_until(lambda: browser.count("#jobs li") == 50, "the first page")
    browser.open(farm.url + "/jobs")
    browser.click("Mine")
    browser.wait_for_text("#count", "52 jobs")

    for gpu, count in (("RTX 4090", 1), ("H100", 1), ("T4", 0)):
        browser.open(f"{farm.url}/wheels?caps={gpu}")
        assert browser.count("#list li") == count == len(farm.json("wheels", "--caps", gpu)["wheels"]), gpu
    browser.open(farm.url + "/wheels")
    assert "8.6+PTX" in browser.text("#list") and "wheelfarm login" in browser.text("#list")
    assert browser.count("#grid .none") == 0, "the fake worker has no toolchain for a plain request"
    farm.start_worker("real")
    browser.open(farm.url + "/wheels")
    offers = browser.run("return [...document.querySelectorAll('#grid .none')].map(link => link.href)")
    assert offers and not any(b"cannot work" in http(link, token=token)[1] for link in offers)


def test_the_overview_shows_problems_first_and_the_last_job_to_end(make_farm, browser):
    farm = make_farm()
    client, slow, quick = Client(farm.grpc, farm.token), FakeWorker(farm, "slow"), FakeWorker(farm, "quick")
    client.call("Farm/Submit", request=fake_request(0))
    long_build = slow.sync()
    for number in range(1, 7):
        build_with(quick, client, fake_request(number))
    slow.succeed(long_build)
    for name in [*(f"a{number}" for number in range(12)), "zed"]:
        FakeWorker(farm, name).sync()
    farm.cli("admin", "drain", "zed")
    browser.resize(320)
    browser.open(farm.url)
    assert browser.text("#finished li a").startswith("#1 ") and browser.text("#workers li a") == "zed"
    assert browser.run("return document.querySelector('nav').scrollWidth <= document.querySelector('nav').clientWidth")
    assert browser.run("return document.documentElement.scrollWidth") <= 320
    farm.coordinator.process.send_signal(signal.SIGSTOP)
    browser.find("#offline:not([hidden])")


def test_a_diagnosis_leads_to_its_numbered_line_and_a_private_job_shows_none(make_farm, browser):
    farm = make_farm(config='patchers = "*"')
    ann, worker = farm.user("ann"), FakeWorker(farm, "alpha")
    worker.sync()
    (farm.home / "fix.patch").write_text(PATCH)
    farm.cli("submit", "--sample", "--python", "3.9", "--toolchain", "fake", "--patch", "fix.patch", **ann)
    assignment = worker.sync()
    lines = [f"line {number}\r\n" for number in range(1, 50_001)]
    lines[19_999] = "tensorflow/core/a.cc: \x1b[31merror:\x1b[0m no such type\n"
    worker.call("Workers/AppendLog", attempt_id=assignment.attempt_id, data="".join(lines).encode())
    worker.keep_wheel(assignment)
    worker.call("Workers/FinishAttempt", attempt_id=assignment.attempt_id, state="FAILED",
                diagnosis={"cause": "unknown", "retry": "no", "summary": "tensorflow/core/a.cc does not compile",
                           "lines": [{"number": 20_000, "text": "no such type"}]})

    browser.open(farm.url + "/wheels/job-1")
    assert "Download" not in browser.text()
    browser.open(farm.url + "/jobs/1")
    assert "only those who asked" in browser.text("#log") and "a.cc" not in browser.text()
    browser.sign_in(ann["WHEELFARM_TOKEN"])
    browser.wait_for_text("#log-text [data-line='50000']", "line 50000")
    assert browser.text("#diagnosis h2").startswith("tensorflow/core")
    browser.click("20000")
    browser.wait_for_text("#log-text [data-line='20000'] mark", "no such type")
    assert browser.text("#log-text [data-line='19999']") == "line 19999"
    browser.type("text", "a.cc: error: no such" + Keys.ENTER)
    browser.wait_for_text("#log-matches", "20000: tensorflow/core")
    browser.click("Share")
    browser.driver.switch_to.alert.accept()
    browser.wait_for_text("#job .actions", "Make private")
    assert http(f"{farm.url}/api/v1/jobs/1/log")[0] == 200
