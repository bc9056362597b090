"""Wheels built elsewhere go through the same checks, and only those that pass are published."""

import pytest

from harness import ROOT, SAMPLE_CATALOG, checks_of, clean_environment, http, install_and_run, one_line, run, toolchain
from wheels import altered, assert_record_is_true, write_package

TENSORFLOW_COMPUTES = """
import sys, tensorflow as tf
assert tf.__file__.startswith(sys.prefix + "/")
print(tf.__version__, tf.matmul([[1., 2.], [3., 4.]], [[5., 6.], [7., 8.]]).numpy().tolist())
"""


@pytest.mark.slow
def test_real_tensorflow_is_verified_in_its_own_prefix(farm, fetched, tmp_path):
    prefix = fetched("tf281")
    [wheel] = (prefix / "wheel").iterdir()
    farm.start_worker("alpha", "download_toolchains = false\n" + toolchain("tf281", prefix))

    assert "Python 3.11" in one_line(farm.cli("import", wheel, "--toolchain", "host", expect=3))

    imported = farm.json("import", wheel, "--toolchain", "tf281")
    assert checks_of(imported["wheel"]["report"]) == {
        "contents": "PASSED", "install": "PASSED", "import": "PASSED", "matmul": "PASSED", "model": "PASSED",
        "emulation": "PASSED"}
    assert install_and_run(tmp_path, imported["pip_command"], TENSORFLOW_COMPUTES, prefix / "bin/python",
                           ["--system-site-packages"]) == "2.8.1 [[19.0, 22.0], [43.0, 50.0]]"
    assert_record_is_true(farm.json("get", imported["wheel"]["id"])["path"])


def test_the_smoke_test_uses_a_graph_session_where_there_is_no_eager_mode(fetched, tmp_path):
    (tmp_path / "first_api.py").write_text(
        "import sys, tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\nsys.modules[__name__] = tf\n")
    argv = [fetched("tf281") / "bin/python", ROOT / "worker/scripts/smoke_test.py", "cpu", "first_api",
            "[[1, 2, 0]]", "[[3, 0, 1], [4, 1, 0], [5, 6, 7]]"]
    output = run(argv, env=clean_environment(tmp_path, PYTHONPATH=str(tmp_path))).stdout
    assert "smoke-test mode=graph\n" in output and "smoke-test product=11,2,1\n" in output
    assert "smoke-test convolution=right\n" in output


@pytest.mark.slow
def test_real_tensorflow_is_refused_where_it_installs_but_lacks_its_libraries(farm, fetched, tmp_path):
    [wheel] = (fetched("tf281") / "wheel").iterdir()
    without_requirements = altered(wheel, tmp_path / wheel.name, ".dist-info/METADATA", b"Requires-Dist:", b"Comment:")
    farm.start_worker("alpha", toolchain("bare", fetched("python39")))

    report = farm.json("import", without_requirements, expect=1)["job"]["attempts"][0]["report"]

    assert [checks_of(report)[name] for name in ("install", "import", "matmul")] == ["PASSED", "FAILED", "NOT_RUN"]


@pytest.mark.parametrize("member, old, new, check, complaint", [
    ("ops.py", b"left.data, right.data", b"left.data, bytes(len(right.data))", "matmul", "the product is wrong"),
    ("ops.py", b"import array", b"import no_such_module", "import", "No module named 'no_such_module'"),
    ("ops.py", b"    left, right =", b"    __import__('os').kill(__import__('os').getpid(), 4); left, right =",
     "matmul", "illegal instruction"),
    ("ops.py", b"import array", b"raise SystemExit(0)", "import", "ended early"),
    ("WHEEL", b"cp311-cp311", b"cp311-cp311d", "install", "not a supported wheel"),
], ids=["wrong answer", "does not import", "crashes", "exits quietly", "does not install"])
def test_a_faulty_wheel_fails_the_right_check(farm, fast_venv, sample_wheel, tmp_path, member, old, new, check,
                                              complaint):
    farm.start_worker("alpha", fast_venv)

    job = farm.json("import", altered(sample_wheel, tmp_path / "faulty.whl", member, old, new), expect=1)["job"]

    results = checks_of(job["attempts"][0]["report"])
    assert [name for name in results if results[name] == "FAILED"] == [check]
    assert complaint in job["failure"]
    assert http(f"http://{farm.http}/variants/{job['variant']}/simple/")[0] == 404


def test_dependencies_come_from_the_labs_index_within_the_releases_limits(make_farm, fast_venv, sample_wheel,
                                                                          web_server, tmp_path):
    farm = make_farm(catalog=SAMPLE_CATALOG + '[[era]]\npip_constraints = ["helper<2"]')
    write_package(web_server.directory, "helper", "1.0", b"")
    write_package(web_server.directory, "helper", "2.0", b"raise TypeError('too new')")
    dependent = altered(sample_wheel, tmp_path / "a.whl", "METADATA", b"Summary:", b"Requires-Dist: helper\nSummary:")
    dependent = altered(dependent, tmp_path / "b.whl", "ops.py", b"import array", b"import array, helper")
    address = web_server.address
    farm.start_worker("alpha", f'private_hosts = ["{address}"]\npip_index_url = "http://{address}/simple"\n{fast_venv}')
    imported = farm.json("import", dependent)
    assert "--extra-index-url" in imported["pip_command"]
    with_lab_index = f"PIP_INDEX_URL=http://{address}/simple {imported['pip_command']}"
    assert install_and_run(tmp_path, with_lab_index, "import minitf; print(minitf.__version__)") == "2.8.0"
    assert farm.json("import", dependent)["job"]["id"] == imported["job"]["id"]

    wrong = altered(dependent, tmp_path / "c.whl", "ops.py", b"left.data, right.data",
                    b"left.data, bytes(len(right.data))")
    assert farm.json("import", wrong, expect=1)["job"]["diagnosis"]["cause"] == "check-failed"


def test_a_file_that_is_not_a_tensorflow_wheel_is_refused(farm, sample_wheel, tmp_path):
    (tmp_path / "cut.whl").write_bytes(sample_wheel.read_bytes()[:5000])
    other = altered(sample_wheel, tmp_path / "other.whl", "METADATA", b"Name: minitf", b"Name: other")
    mac = altered(sample_wheel, tmp_path / "mac.whl", "WHEEL", b"manylinux_2_", b"macosx_11_")

    assert "No such file" in one_line(farm.cli("import", "missing.whl", expect=2))
    assert "Is a directory" in one_line(farm.cli("import", tmp_path, expect=2))
    assert "not a well-formed wheel" in one_line(farm.cli("import", tmp_path / "cut.whl", expect=2))
    assert "catalog does not list" in one_line(farm.cli("import", other, expect=3))
    assert "Linux x86-64" in one_line(farm.cli("import", mac, expect=3))
    assert farm.json("jobs")["jobs"] == []
