"""What the farm repairs by itself, and what it finds out before it compiles."""

import hashlib
import json
import shutil

import pytest

from harness import SAMPLE_CATALOG, one_line
from repositories import commit
from wheels import write_package

FIX = """
[[fix]]
name = "no-typo"
why = "its configure does not start"
edits = [{ file = "configure.py", find = "improt", replace = "import" }, { file = "gone.bzl", find = "a" }]
"""

ARCHIVE = """
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
http_archive(name = "drifted", urls = ["{0}/library/archive/{1}.tar.gz"], strip_prefix = "library-{1}", sha256 = "{2}")
load("@drifted//:it.bzl", "WORD")
print("the library says " + WORD)
"""

SETUP = """
import no_such_module
REQUIRED_PACKAGES = ["needed >= %s" % LEAST for LEAST in [{}]] + [None]
setup(install_requires=REQUIRED_PACKAGES)
"""


def start_worker(farm, server, name="alpha", config=""):
    return farm.start_worker(name, f'private_hosts = ["{server.address}"]\n'
                                   f'pip_index_url = "http://{server.address}/simple"\n{config}')


def test_a_known_fix_applies_by_itself_and_a_drifted_archive_is_made_from_its_commit(make_farm, fast_venv,
                                                                                     web_server, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    for name, text in {"WORKSPACE": "", "BUILD": "", "it.bzl": 'WORD = "what was committed"'}.items():
        (library / name).write_text(text)
    head = commit(library)
    (web_server.directory / "library.git").symlink_to(library / ".git")
    (web_server.directory / "library/archive").mkdir(parents=True)
    (web_server.directory / f"library/archive/{head}.tar.gz").write_text("other bytes than were pinned")
    farm = make_farm(catalog=f'applies_to = "sample"\n{SAMPLE_CATALOG}{FIX}')
    farm.edit("configure.py", "\nimport os", "\nimprot os")
    farm.append("WORKSPACE", ARCHIVE.format(f"http://{web_server.address}", head, "a" * 64))
    first = start_worker(farm, web_server, config=fast_venv)

    assert "no-typo: its configure does not start" in farm.cli("plan", "--sample").stdout
    built = farm.json("build", "--sample", "--provenance")
    assert "the library says what was committed" in farm.log("1") and "gone.bzl does not have the text" in farm.log("1")
    with open(built["provenance_path"]) as file:
        provenance = json.dumps(json.load(file))
    assert '"name": "no-typo"' in provenance and f'"{head}", "{"a" * 64}"' in provenance

    first.stop()
    start_worker(farm, web_server, "beta", fast_venv)
    web_server.requested.clear()
    farm.cli("build", "--sample", "--preflight", "--force")
    assert "the library says what was committed" in farm.log("2") and web_server.requested == []


def test_a_dependency_that_cannot_be_installed_stops_a_build_before_configure(farm, fast_venv, web_server):
    write_package(web_server.directory, "needed", "1.0", b"")
    farm.configure_with("echo configure was reached; exit 1")
    start_worker(farm, web_server, config=fast_venv)
    setup = farm.tree / "tensorflow/tools/pip_package/setup.py"

    setup.write_text(SETUP.format(2))
    job = farm.finish(farm.submit())
    assert job["state"] == "FAILED" and "dependencies cannot be installed" in job["failure"]
    assert "needed>=2" in job["failure"] and "configure was reached" not in farm.log(job["id"])

    setup.write_text(SETUP.format(1).replace("None", "'unheard-of'"))
    assert "dependencies cannot be installed" in farm.finish(farm.submit())["failure"]

    setup.write_text(SETUP.format(1))
    assert "configure was reached" in farm.finish(farm.submit())["failure"]
    assert "dependencies" in [layer["part"] for layer in farm.json("layers")["layers"]]


def test_qualify_gives_a_table_of_releases_that_pass_fail_and_are_refused(farm, fake_bazel):
    farm.edit("configure.py", "def main():\n", "def main():\n    assert SERIES != (2, 17), 'a planted fault'\n")
    farm.start_worker("alpha", fake_bazel)
    rows = farm.cli("admin", "qualify", "2.8,2.17", "1.0", "--sample", "--bazel", "4", expect=1).stdout.splitlines()
    assert [row.split()[:3] for row in rows[1:]] == [["2.8", "passed", "1"], ["2.17", "failed", "2"],
                                                     ["1.0", "refused", "-"]]
    assert "a planted fault" in rows[2] and "older than any release" in rows[3]
    assert "banana" in one_line(farm.cli("admin", "qualify", "banana", "--sample", expect=2))


@pytest.mark.slow
def test_a_release_that_asks_its_checkout_is_built_with_the_bazel_that_is_named_there(make_farm, web_server):
    program = web_server.directory / "bazel-4.9.9"
    program.write_text(f'#!/bin/sh\necho "the Bazel of the checkout" >&2\nexec {shutil.which("bazel-4")} "$@"\n')
    checksum = web_server.directory / "bazel-4.9.9.sha256"
    checksum.write_text("0" * 64)
    farm = make_farm(catalog=f"""applies_to = "sample"\n{SAMPLE_CATALOG}
        [[release]]\nlatest = "2.8.0"\nlike = "2.8"\nask_checkout = true
        [[layer]]\npart = "bazel"\nversions = ">=4"\nurl = "http://{web_server.address}/bazel-{{version}}"\n""")
    (farm.tree / ".bazelversion").write_text("4.9.9\r\n")
    start_worker(farm, web_server)

    assert "cannot download Bazel 4.9.9" in farm.cli("build", "--sample", "--preflight", expect=1).stderr
    assert "does not match its published checksum" in farm.log("1") and "of the checkout" not in farm.log("1")
    checksum.write_text(f"{hashlib.sha256(program.read_bytes()).hexdigest()}  bazel-4.9.9\n")
    job = farm.finish(farm.submit("--preflight"))
    assert job["state"] == "SUCCEEDED" and "the Bazel of the checkout" in farm.log(job["id"])
