"""The dashboard's pages for machines, orders, batches and usage, in real Chromium."""

from harness import wait_until
from machines import OLD_LSCPU


def test_an_administrator_names_a_machine_orders_a_wheel_and_sees_who_fetched_it(farm, browser, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    browser.open(farm.url + "/machines")
    assert "No machine has a name yet" in browser.text() and browser.count("#add-machine") == 0
    browser.sign_in(farm.token)
    browser.click("Add or replace a machine")
    browser.type("machine_name", "<b>node</b>")
    browser.paste("profile", "Core 2 Duo\nPython 3.11.2")
    browser.click("Add the machine")
    browser.wait_for_text("#add-machine", "'<b>node</b>' cannot be a name")
    browser.type("machine_name", "node")
    browser.click("Add the machine")
    browser.wait_for_text("#index", f"pip install --index-url {farm.url}/machines/node/simple/ tensorflow")
    assert "not ordered" in browser.text("#coverage") and "it needs avx" in browser.text("#coverage")

    browser.click("Add or replace an order")
    browser.type("order_name", "daily")
    browser.type("order_releases", "2.8")
    browser.find("[name=sample]").click()
    browser.click("Add the order")
    browser.wait_for_text("#coverage", "served")
    browser.click("served")
    browser.wait_for_text("#install", "pyproject.toml")
    farm.cli("get", farm.json("wheels")["wheels"][0]["id"], **farm.user("alice"))
    browser.click("Who downloaded it")
    browser.wait_for_text("#downloads", "alice")
    assert "standing orders" in browser.text("#disk")


def test_the_pages_say_whether_the_official_wheel_runs_there(farm, browser, tmp_path):
    (tmp_path / "node.txt").write_text(OLD_LSCPU + "Python 3.11.2\n")
    farm.cli("machine", "add", "node", tmp_path / "node.txt")
    browser.open(farm.url + "/wheels?machine_names=node&tf=2.19")
    browser.wait_for_text("#official", "The official wheel of tensorflow 2.19.1 runs there")
    assert "pip install tensorflow==2.19.1" in browser.text("#official")
    browser.open(farm.url + "/request?tf=2.19&isa=none")
    browser.wait_for_text("#official", "will not do: it needs avx")


def test_a_matrix_is_checked_submitted_cancelled_and_retried(farm, browser):
    browser.open(farm.url + "/batches")
    browser.sign_in(farm.make_token("alice", "submitter"))
    browser.click("Submit a matrix")
    browser.paste("matrix", 'sample = true\npatch = ["/etc/passwd"]')
    browser.click("Check")
    browser.wait_for_text("#matrix [role=alert]", "wheelfarm")
    browser.type("matrix", 'sample = true\nisa = ["none", "sse3"]')
    browser.click("Check")
    browser.wait_for_text("#verdicts", "2 cells, 2 accepted")
    assert farm.json("jobs")["jobs"] == []
    browser.click("Submit")
    browser.wait_for_text("#batch", "2 waiting")
    farm.cli("cancel", "batch-1")
    browser.click("Retry what did not succeed")
    wait_until(lambda: len(farm.json("jobs")["jobs"]) == 4, "the retries")
    browser.click("Batches")
    browser.wait_for_text("#batches", "Batch 1")
