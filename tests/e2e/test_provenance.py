"""What a wheel's provenance says, and building the wheel again from it."""

import contextlib
import hashlib
import json
import pathlib
import shutil

import pytest

from harness import Farm, http, last_attempt, one_line
from repositories import commit, git
from wheels import native_library

PATCH = """--- a/tensorflow/core/BUILD
+++ b/tensorflow/core/BUILD
@@ -7,3 +7,3 @@
 UNARY_OPS = {
-    "abs": "std::fabs(x)",
+    "abs": "x < 0 ? -x : x",
     "ceil": "std::ceil(x)",
"""


@pytest.fixture
def release(make_farm, web_server):
    """Returns a farm whose project is a git repository with a release's tag."""
    host = f"127.0.0.1:{web_server.server_port}"
    catalog = f'[[project]]\nname = "ours"\nlike = "sample"\ngit = "http://{host}/ours.git"'
    farm = make_farm(catalog=catalog)
    farm.head, farm.catalog, farm.worker_config = commit(farm.tree), catalog, f'private_hosts = ["{host}"]'
    git(farm.tree, "tag", "v2.8.0")
    (web_server.directory / "ours.git").symlink_to(farm.tree / ".git")
    return farm


@contextlib.contextmanager
def another_farm(farm, name):
    (farm.directory / name).mkdir()
    with contextlib.closing(Farm(farm.directory / name, catalog=farm.catalog)) as other:
        other.start_worker("beta", farm.worker_config)
        yield other


@pytest.mark.slow
def test_it_names_all_that_went_in_and_any_farm_builds_the_wheel_again_from_it(release, tmp_path):
    (tmp_path / "abs.patch").write_text(PATCH)
    release.start_worker("alpha", release.worker_config)
    built = release.json("build", "--source", "ours", "--patch", tmp_path / "abs.patch", "--provenance")
    wheel, text = built["wheel"], pathlib.Path(built["provenance_path"]).read_bytes()

    address = wheel["index_url"].replace("simple/", f"files/{wheel['filename']}.provenance.json")
    assert http(address, token=release.token) == (200, text)
    statement = json.loads(text)
    assert (statement["_type"], statement["predicateType"]) == \
        ("https://in-toto.io/Statement/v1", "https://slsa.dev/provenance/v1")
    assert statement["subject"] == [{"name": wheel["filename"], "digest": {"sha256": wheel["file"]["sha256"]}}]
    definition, details = statement["predicate"]["buildDefinition"], statement["predicate"]["runDetails"]
    assert [resource["digest"] for resource in definition["resolvedDependencies"]] == [
        {"gitCommit": release.head}, {"sha256": hashlib.sha256(PATCH.encode()).hexdigest()}]
    internal = definition["internalParameters"]
    assert internal["toolchainFingerprint"] == last_attempt(built["job"])["toolchain_fingerprint"]
    assert internal["toolchain"]["gcc"].startswith("12.") and "TF_NEED_CUDA=0" in internal["environment"]
    assert [step["argv"][:2] for step in internal["commands"] if step["name"] == "build"] == [["bazel", "build"]]
    assert details["builder"]["id"] == "urn:wheelfarm:worker:alpha" and release.token not in text.decode()

    again = release.json("rebuild", wheel["id"], "-o", "again")
    assert (again["job"]["spec_id"], again["job"]["build_number"]) == (wheel["spec_id"], 2)
    with another_farm(release, "elsewhere") as other:
        elsewhere = other.json("rebuild", built["provenance_path"])
    assert elsewhere["wheel"]["filename"] == wheel["filename"]
    assert native_library(elsewhere["path"]) == native_library(built["path"])

    (release.tree / "later").touch()
    commit(release.tree)
    git(release.tree, "tag", "--force", "v2.8.0")
    with another_farm(release, "later") as other:
        assert f"tag has moved from {release.head}" in other.cli("rebuild", built["provenance_path"], expect=1).stderr


def test_what_cannot_be_built_again_is_refused_with_the_reason(farm, fast_venv, sample_wheel, tmp_path):
    farm.start_worker("alpha", fast_venv)
    path = farm.json("get", farm.json("import", sample_wheel)["wheel"]["id"], "--provenance")["provenance_path"]
    text = pathlib.Path(path).read_text()
    (tmp_path / "foreign.json").write_text(text.replace(json.loads(text)["subject"][0]["digest"]["sha256"], 64 * "0"))
    assert "imported, not built" in one_line(farm.cli("rebuild", tmp_path / "foreign.json", expect=3))
    shutil.copy(sample_wheel, tmp_path / "binary.json")
    for name in ("binary.json", "absent.json", "catalog.toml"):
        assert "is not a wheel's provenance" in one_line(farm.cli("rebuild", tmp_path / name, expect=2))
    assert "no wheel has the id" in one_line(farm.cli("rebuild", "0123456789ab", expect=2))
