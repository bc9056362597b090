"""What pip installs: the command and the Python client, used outside the checkout."""

import json
import textwrap

import pytest

from harness import PYTHON, ROOT, clean_environment, doc_code, make_venv, run

HIDE_CHECKOUT = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", ROOT]


def install(venv, *requirement, **variables):
    make_venv(venv, PYTHON, ())
    run([venv / "bin/pip", "install", "--no-index", *requirement], env=clean_environment(venv, **variables),
        timeout=3000)
    return venv


@pytest.fixture(scope="module")
def venv(package, tmp_path_factory):
    return install(tmp_path_factory.mktemp("client") / "venv", *package("wheel").iterdir())


def python(venv, environment, program):
    prelude = "import pickle, pytest, wheelfarm\nfarm = wheelfarm.Farm()\n"
    return run([*HIDE_CHECKOUT, venv / "bin/python", "-c", prelude + textwrap.dedent(program)], cwd=environment["HOME"],
               env={**environment, "PYTHONPATH": "/usr/lib/python3/dist-packages"}).stdout


def test_the_command_and_the_client_build_on_the_private_farm(venv, tmp_path):
    environment = clean_environment(tmp_path)
    built = run([*HIDE_CHECKOUT, venv / "bin/wheelfarm", "build", "--sample", "--json"], env=environment, cwd=tmp_path)
    python(venv, environment, f"""
        wheel = farm.build(sample=True, output="-dist")
        assert wheel.id == {json.loads(built.stdout)["wheel"]["id"]!r} and wheel.path.parent.name == "-dist"
        assert wheel.path.is_file() and str(wheel.path) in wheel.pip_command
        assert {{check.result for check in wheel.checks}} == {{"PASSED"}}
        with pytest.raises(wheelfarm.Unavailable, match="^no coordinator is set"):
            farm.submit(sample=True)
    """)


def test_the_manuals_program_plans_submits_waits_and_finds(venv, farm, fake_bazel):
    python(venv, farm.environment(), """
        assert farm.find_wheel(sample=True) is None
        job = farm.submit(sample=True, isa=["sse3", "sse4.1"], priority="high")
        assert (job.state, job.wheel) == ("WAITING", None) and "no worker" in job.waiting_reason
        with pytest.raises(TimeoutError):
            farm.wait(job, timeout=0.3)
        assert farm.job(job.id).state == "WAITING" and farm.cancel(job).state == "CANCELLED"
    """)
    farm.start_worker("alpha", fake_bazel)

    printed = python(venv, farm.environment(), doc_code("docs/python-client.md", "python") + """
assert farm.find_wheel(sample=True).id == wheel.id and farm.download(wheel, "dist").path.stat().st_size > 0
""")

    assert "wheelfarm: configure" in printed and farm.json("wheels")["wheels"][0]["pip_command"] in printed


def test_errors_are_exceptions_with_the_farms_message(venv, farm):
    farm.configure_with("echo 'gcc: fatal error: no input files'; exit 1")
    farm.start_worker("alpha")
    refusal = farm.cli("submit", "--tf", "2.8", "--python", "3.12", expect=3).stderr.removeprefix("wheelfarm: ").strip()
    python(venv, farm.environment(), f"""
        plan = farm.plan(tf="2.8", python="3.12")
        assert plan.verdict == "refuse" and "3.12" in plan.conflicts[0] and "--tf" in plan.nearest_flags
        with pytest.raises(wheelfarm.Refused) as refused:
            farm.submit(tf="2.8", python="3.12")
        assert str(refused.value) == {refusal!r}
        for request in ({{"python": 3.10}}, {{"pyhton": "3.10"}}, {{"caps": "--force"}}):
            with pytest.raises(wheelfarm.InvalidRequest):
                farm.plan(tf="2.15", **request)
        with pytest.raises(wheelfarm.InvalidRequest, match="99"):
            list(farm.logs(99))
        with pytest.raises(wheelfarm.Unavailable, match="does not know this token"):
            wheelfarm.Farm(token="wf_wrong").submit(sample=True)
        with pytest.raises(wheelfarm.JobFailed, match="^job 1 failed: the configure step") as failed:
            farm.wait(farm.submit(sample=True))
        assert pickle.loads(pickle.dumps(failed.value)).job.state == "FAILED"
    """)


def test_a_users_type_checker_sees_the_types(venv, tmp_path):
    (tmp_path / "use.py").write_text("import wheelfarm\nwheelfarm.Farm().submit(python=3.1).id.upper()\n")
    errors = run([PYTHON, "-m", "mypy", "--enable-incomplete-feature=Unpack", "--python-executable",
                  venv / "bin/python", "use.py"], 1, cwd=tmp_path).stdout
    assert 'incompatible type "float"' in errors and '"int" has no attribute "upper"' in errors


@pytest.mark.slow
def test_pip_installs_from_a_git_url(tmp_path):
    # These flags match those of tests/run.sh, so that its ccache serves this build too.
    venv = install(tmp_path / "venv", f"git+file://{ROOT}", CMAKE_FLAGS="-DWHEELFARM_WERROR=ON -DCMAKE_BUILD_TYPE=",
                   CCACHE_DIR=run(["ccache", "--get-config", "cache_dir"]).stdout.strip())
    built = python(venv, clean_environment(tmp_path), "print(farm.build(sample=True).path)").strip()
    again = run([*HIDE_CHECKOUT, venv / "bin/wheelfarm", "build", "--sample"], env=clean_environment(tmp_path),
                cwd=tmp_path)
    assert again.stdout.splitlines()[0] == built
