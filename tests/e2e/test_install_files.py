"""The files that `get --format` writes, each given to its own tool."""

import contextlib

import pytest

from harness import PYTHON, Farm, clean_environment, install_and_run, one_line, run

VERSION = "import minitf, importlib.metadata as m; print(m.version('minitf'))"


@pytest.fixture(scope="module")
def published(tmp_path_factory, fake_bazel):
    with contextlib.closing(Farm(tmp_path_factory.mktemp("published"))) as farm:
        farm.start_worker("alpha", fake_bazel)
        farm.wheel = farm.finish(farm.submit())["wheel"]
        yield farm


def write(farm, name, path):
    path.write_text(farm.cli("get", farm.wheel["id"], "--format", name, "-o", path.parent).stdout)
    return path


def test_pip_installs_the_requirements_and_checks_their_hashes(published, tmp_path):
    path = write(published, "requirements", tmp_path / "requirements.txt")
    assert install_and_run(tmp_path, "pip install -r requirements.txt", VERSION) == published.wheel["version"]
    path.write_text(path.read_text().replace(published.wheel["file"]["sha256"], "0" * 64))
    with pytest.raises(AssertionError, match="DO NOT MATCH THE HASHES"):
        install_and_run(tmp_path, "pip install -r requirements.txt", VERSION)


def test_uv_runs_the_project(published, fetched, tmp_path):
    write(published, "pyproject", tmp_path / "pyproject.toml")
    said = run([fetched("uv") / "bin/uv", "run", "--python", PYTHON, "python", "-c", VERSION], cwd=tmp_path,
               env=clean_environment(tmp_path))
    assert said.stdout.strip() == published.wheel["version"]


def test_the_files_for_containers_come_with_the_wheel_that_they_copy(published, tmp_path):
    for name, copy in {"Dockerfile": "COPY {} /opt/wheels/", "apptainer": "%files\n    {} /opt/wheels/"}.items():
        (tmp_path / name).mkdir()
        text = write(published, name, tmp_path / name / "file").read_text()
        assert copy.format(published.wheel["filename"]) in text and "python:3.11-slim" in text
        assert (tmp_path / name / published.wheel["filename"]).is_file()


def test_an_unknown_format_is_refused(published):
    assert "give --format requirements, pyproject, conda, dockerfile or apptainer" in \
        one_line(published.cli("get", published.wheel["id"], "--format", "nix", expect=2))
