"""Stand-ins for the two costliest steps of a job, for tests that are about neither.

Bazel costs a job about 8 seconds of CPU, and putting pip in a virtual environment about 3. With these stand-ins the
worker, its sandbox, configure, the wheel's packer, pip and every check are still real. Each function returns a worker's
config that ends inside its [[toolchain]] table, so a test can put top-level keys before it and toolchain keys after it.
"""

from harness import PYTHON, run, template_venv, write_program
from wheels import members_of

FAST_VENV_PYTHON = """#!/bin/sh
[ "$1 $2" = "-m venv" ] || exec {python} "$@"
{python} "$@" --without-pip || exit
for word; do
  case $word in /*) exec cp -R --preserve=mode,timestamps {lib} "$word" ;; esac
done
"""
FAKE_BAZEL = """#!/bin/sh
case " $* " in
  *" --nobuild "*) exit ;;
  *" build "*) ;;
  *) exec echo bazel 4.2.3 ;;
esac
[ ! -e pause-build ] || until [ -e /out/go ]; do sleep 0.1; done
package=tensorflow/tools/pip_package
mkdir -p bazel-bin/$package
cat >bazel-bin/$package/build_pip_package <<END
#!/bin/sh
exec {python} -B $package/make_wheel.py minitf $MINITF_VERSION /out {files}/*
END
chmod +x bazel-bin/$package/build_pip_package
echo "INFO: Build completed successfully"
"""


def fast_venv_config(directory):
    """The toolchain's Python is the system's, but it copies pip into a new environment instead of installing it."""
    directory.mkdir(exist_ok=True)
    run(["cp", "-a", template_venv() / "lib", directory])
    python = write_program(directory / "bin/python3", FAST_VENV_PYTHON.format(python=PYTHON, lib=directory / "lib"))
    return f'[[toolchain]]\nname = "host"\npython = "{python}"\n'


def fake_bazel_config(directory, wheel):
    """The toolchain also has a Bazel that compiles nothing: every build packs the files of `wheel`."""
    (directory / "minitf").mkdir(parents=True)
    for name, data in members_of(wheel).items():
        if name.startswith("minitf/"):
            (directory / name).write_bytes(data)
    bazel = write_program(directory / "bin/bazel", FAKE_BAZEL.format(python=PYTHON, files=directory / "minitf"))
    return fast_venv_config(directory) + f'bazel = "{bazel}"\n'


def pause_builds(farm):
    """Makes the fake Bazel wait in the build step of each later job, until the test calls `farm.resume`."""
    (farm.tree / "pause-build").touch()
