"""Everyone gets the right wheel: from pip and uv, from `wheels --for`, and in answer to a request."""

import contextlib
import hashlib
import json
import shlex
import zipfile

import pytest

from fake_tools import fake_bazel_config
from harness import PYTHON, Farm, clean_environment, http_with_headers, http, install_and_run, one_line, run
from wheels import altered, members_of

FEATURES = "import minitf; print(*minitf.sysconfig.get_build_info()['cpu_features'])"
JSON = {"Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"}


@pytest.fixture(scope="module")
def variants(tmp_path_factory, fast_venv, avx2_and_fma):
    """Returns a farm that has built three variants. Its tests must not change it."""
    with contextlib.closing(Farm(tmp_path_factory.mktemp("variants"))) as farm:
        farm.start_worker("alpha", fast_venv)
        farm.built = {isa: farm.json("build", "--sample", "--isa", isa) for isa in ("none", "avx2,fma", "avx")}
        yield farm


def install_with_uv(fetched, directory, pip_command):
    environment = clean_environment(directory, UV_NO_CACHE="1", UV_PYTHON_DOWNLOADS="never", UV_NO_CONFIG="1")
    uv = fetched("uv") / "bin/uv"
    run([uv, "venv", "--clear", "--python", PYTHON], env=environment, cwd=directory)
    said = run([uv, *shlex.split(pip_command)], env=environment, cwd=directory).stderr
    return run([directory / ".venv/bin/python", "-c", FEATURES]).stdout.strip(), said


def test_pip_and_uv_each_install_the_intended_one_of_three_variants(variants, fetched, tmp_path):
    for isa, features in {"none": "", "avx": "SSE4.2 AVX", "avx2,fma": "SSE4.2 AVX AVX2 FMA"}.items():
        line = variants.built[isa]["pip_command"]
        assert install_and_run(tmp_path, line, FEATURES) == features
        assert install_with_uv(fetched, tmp_path, line)[0] == features


def test_the_index_speaks_json_and_serves_metadata_and_ranges(variants):
    built = variants.built["avx"]
    wheel, page = built["wheel"], built["wheel"]["index_url"] + "minitf/"
    with open(built["path"], "rb") as file:
        whole = file.read()
    _, body, headers = http_with_headers(page, JSON)
    assert (headers["Content-Type"], headers["Vary"]) == ("application/vnd.pypi.simple.v1+json", "Accept")
    listing = json.loads(body)
    [entry] = listing["files"]
    assert (listing["meta"], listing["name"], listing["versions"]) == \
        ({"api-version": "1.1"}, "minitf", [wheel["version"]])
    assert (entry["size"], entry["hashes"]["sha256"]) == (len(whole), hashlib.sha256(whole).hexdigest())
    assert isinstance(entry["size"], int) and entry["requires-python"] == ">=3.6" and "yanked" not in entry
    assert json.loads(http_with_headers(wheel["index_url"], JSON)[1])["projects"] == [{"name": "minitf"}]
    refusing_json = {"Accept": JSON["Accept"].replace("json", "json;q=0")}
    assert http_with_headers(page, refusing_json)[2]["Content-Type"].endswith("v1+html")

    url = wheel["index_url"].replace("simple/", entry["url"].removeprefix("../../"))
    metadata = http(url + ".metadata")[1]
    assert metadata == members_of(built["path"])[f"minitf-{wheel['version']}.dist-info/METADATA"]
    assert hashlib.sha256(metadata).hexdigest() == entry["core-metadata"]["sha256"]
    assert f'data-core-metadata="sha256={entry["core-metadata"]["sha256"]}"' in http(page)[1].decode()

    status, body, headers = http_with_headers(url, {}, "HEAD")
    assert (status, headers["Accept-Ranges"], headers["Content-Length"]) == (200, "bytes", str(len(whole)))
    assert http_with_headers(url, {"Range": "bytes=-22"})[:2] == (206, whole[-22:])
    assert http_with_headers(url, {"Range": "bytes=5-9"})[2]["Content-Range"] == f"bytes 5-9/{len(whole)}"
    assert http_with_headers(url, {"Range": "bytes=100-", "If-Range": headers["ETag"]})[:2] == (206, whole[100:])
    assert http_with_headers(url, {"Range": "bytes=100-", "If-Range": '"other"'})[:2] == (200, whole)
    assert http_with_headers(url, {"Range": f"bytes={len(whole)}-"})[0] == 416


def test_wheels_are_ranked_for_a_machine_and_the_rest_get_a_reason(variants, tmp_path):
    ids = {isa: built["wheel"]["id"] for isa, built in variants.built.items()}
    (tmp_path / "old.toml").write_text('cpu_features = "sandybridge"\npython = 3.11')
    (tmp_path / "older.toml").write_text("python = 3.10")

    def ranking(*machines):
        entries = variants.json("wheels", "--for", *machines)["entries"]
        return [(entry["wheel"]["id"], entry["fitness"]["reasons"]) for entry in entries]

    assert ranking("this-machine") == [(ids["avx2,fma"], []), (ids["avx"], []), (ids["none"], [])]
    assert ranking(tmp_path / "old.toml") == [
        (ids["avx"], []), (ids["none"], []), (ids["avx2,fma"], ["it needs avx2 and fma, which the CPU lacks"])]
    assert variants.cli("wheels", "--for", "this-machine", tmp_path / "old.toml").stdout.splitlines()[-1] == \
        variants.built["avx"]["pip_command"]
    assert "none runs there" in variants.cli("wheels", "--for", tmp_path / "older.toml", expect=1).stdout


@pytest.mark.slow
def test_compare_gives_each_work_its_spread_and_a_verdict(variants, tmp_path):
    """One wheel is slowed on purpose, since measuring what AVX2 gains is a job for a benchmark."""
    quick = variants.built["none"]["path"]
    slow = altered(quick, tmp_path / "slow.whl", "ops.py", b"    images, filters =",
                   b"    __import__('time').sleep(0.05); images, filters =")
    works = {work["name"]: work for work in variants.json("compare", slow, quick)["works"]}
    assert list(works) == ["matmul", "convolution", "elementwise"] and works["convolution"]["verdict"] == "faster"
    assert all(work["speedup_low"] <= work["speedup"] <= work["speedup_high"] for work in works.values())

    broken = altered(quick, tmp_path / "broken.whl", "ops.py", b"import array", b"import absent")
    refusal = variants.cli("compare", quick, broken, expect=1).stderr
    assert "broken.whl does not run here (ModuleNotFoundError" in refusal
    assert "give --python" in variants.cli("compare", quick, quick, "--python", "absent", expect=2).stderr
    assert variants.json("compare", *(variants.built[isa]["wheel"]["id"] for isa in ("none", "avx")))["works"]
    assert "name a .whl file" in one_line(variants.cli("compare", quick, "absent.whl", expect=2))


def test_a_yanked_wheel_answers_no_request_and_installs_only_with_a_warning(farm, fast_venv, sample_wheel, fetched,
                                                                            tmp_path):
    farm.start_worker("alpha", fast_venv)
    first = farm.json("import", sample_wheel)["wheel"]
    reason = 'wrong <b>"gradients"</b>'
    assert farm.cli("admin", "yank", first["id"], expect=4, WHEELFARM_TOKEN="").stdout == ""
    farm.cli("admin", "yank", first["id"], "--reason", reason)

    assert b'data-yanked="wrong &lt;b&gt;&quot;gradients' in http(first["index_url"] + "minitf/")[1]
    assert reason in install_with_uv(fetched, tmp_path, first["pip_command"])[1]
    with pytest.raises(AssertionError, match="No matching distribution"):
        install_and_run(tmp_path, f"pip install --index-url {first['index_url']} minitf", "")

    second = farm.json("import", sample_wheel)["wheel"]
    assert second["filename"] == first["filename"].replace("-cp311", "-2-cp311", 1)
    program = "import importlib.metadata as m; print('Build: 2' in m.distribution('minitf').read_text('WHEEL'))"
    assert install_and_run(tmp_path, first["pip_command"], program) == "True"
    assert farm.json("admin", "yank", "--undo", first["id"])["state"] == "PUBLISHED"


def test_labelling_copies_the_members_as_they_were_compressed(farm, fast_venv, sample_wheel, tmp_path):
    levels = [(zipfile.ZIP_STORED, None), (zipfile.ZIP_DEFLATED, 1), (zipfile.ZIP_DEFLATED, 0)]
    with zipfile.ZipFile(tmp_path / "odd.whl", "w") as wheel:
        for number, (name, data) in enumerate(members_of(sample_wheel).items()):
            wheel.writestr(name, data, *levels[number % 3])
    farm.start_worker("alpha", fast_venv)

    published = farm.json("get", farm.json("import", tmp_path / "odd.whl")["wheel"]["id"])["path"]

    before, after = ({member.filename: (member.compress_type, member.compress_size)
                      for member in zipfile.ZipFile(path).filelist
                      if ".dist-info" not in member.filename} for path in (tmp_path / "odd.whl", published))
    assert before == after and len(before) == 4


def test_a_wheel_with_more_capabilities_answers_and_a_slower_one_is_offered(farm, cuda_version, cuda_wheel, tmp_path):
    worker = farm.start_worker("alpha", fake_bazel_config(tmp_path / "tools", cuda_wheel))
    spec = ["--sample", "--cuda", cuda_version]
    wide = farm.json("build", *spec, "--caps", "7.5,8.6")
    worker.stop()

    covered = farm.cli("build", *spec, "--caps", "T4")
    assert "with those capabilities and more" in covered.stderr \
        and covered.stdout.splitlines()[-1] == wide["pip_command"]
    assert len(farm.json("jobs")["jobs"]) == 1

    assert wide["pip_command"] in farm.cli("submit", *spec, "--caps", "8.6", "--isa", "avx2").stderr
    assert farm.json("submit", *spec, "--caps", "9.0")["meanwhile"]["id"] == wide["wheel"]["id"]
    for exact in (["--caps", "7.5+PTX"], ["--caps", "8.6", "--force"]):
        assert farm.json("submit", *spec, *exact)["outcome"] == "CREATED"
    assert "meanwhile" not in farm.json("submit", "--sample")
