"""Installing, outside the checkout: by cmake, from the packages, from a clone, and as an image."""

import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from harness import BIN, ROOT, doc_commands, clean_environment, one_line, require_program, run, wait_until

LONG_TIMEOUT_SECONDS = 3000
# These flags match those of tests/run.sh, so that its ccache serves these builds too.
CMAKE_FLAGS = "-DWHEELFARM_WERROR=ON"
TEST_BUILD_TYPE = "-DCMAKE_BUILD_TYPE="


def test_cmake_installs_a_tree_that_builds_the_sample_from_anywhere(tmp_path):
    run(["cmake", "--install", BIN.parent, "--prefix", "/opt/w"],
        env=clean_environment(tmp_path, DESTDIR=str(tmp_path / "to")))
    prefix = (tmp_path / "to/opt/w").rename(tmp_path / "moved here")
    assert [path.name for path in (tmp_path / "to").iterdir()] == ["opt"]
    assert not [path for path in prefix.rglob("*") if not path.resolve().is_relative_to(prefix)]
    for name in ("lib/systemd/system/wheelfarm-worker.service", "share/man/man1/wheelfarm-admin-token.1",
                 "share/bash-completion/completions/wheelfarm-worker", "share/zsh/vendor-completions/_wheelfarm",
                 "share/fish/vendor_completions.d/wheelfarm.fish", "share/doc/wheelfarm/config/worker.toml"):
        assert (prefix / name).is_file()
    built = run(["bwrap", "--dev-bind", "/", "/", "--tmpfs", ROOT, prefix / "bin/wheelfarm", "build", "--sample"],
                env=clean_environment(tmp_path), cwd=tmp_path)
    assert built.stdout.splitlines()[-1].startswith("pip install")


def test_the_example_configs_work_with_every_line_uncommented(make_farm):
    def uncommented(name):
        text = (ROOT / "deploy/config" / name).read_text()
        return "\n".join(line[1:] for line in text.splitlines() if line[:1] == "#" and line[1:2] not in ("", " "))

    farm = make_farm(config=uncommented("coordinator.toml"))
    farm.start_worker("alpha", uncommented("worker.toml"))
    assert "https://head.lab.example:7071" in farm.coordinator.log.read_text()
    assert farm.json("workers")["workers"][0]["online"]


class Machine:
    """A clean Debian, booted with systemd in a container."""

    def __init__(self, root):
        self.root = root
        (root / "etc/hostname").write_text("head\n")
        for unit in ("systemd-sysctl", "systemd-binfmt"):  # They would change the real machine's kernel.
            (root / f"etc/systemd/system/{unit}.service").symlink_to("/dev/null")
        self.container = subprocess.Popen(
            ["systemd-nspawn", "--quiet", "--boot", "--register=no", "--keep-unit", "--private-network",
             "--console=passive", "--timezone=off", f"--directory={root}"], env={"PATH": "/usr/bin"},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        self.init = wait_until(self._find_init, "systemd")
        wait_until(lambda: self.sh("systemctl is-active multi-user.target 2>&1 || true") == "active", "the boot")
        # A real machine's /proc has nothing mounted over it, which would keep any sandbox from mounting its own.
        self.sh("cut -d ' ' -f 2 /proc/mounts | grep ^/proc/ | tac | xargs umount --lazy; "
                "(echo 127.0.0.1 localhost; echo 127.0.1.1 head) >>/etc/hosts; useradd --create-home ann")

    def _find_init(self):
        assert self.container.poll() is None
        pid = self.container.pid
        for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with contextlib.suppress(OSError):
                if pathlib.Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    return int(child)

    def sh(self, script, user="root"):
        argv = ["nsenter", "--all", f"--target={self.init}", "runuser", "--login", user, "--command", script]
        return run(argv, timeout=LONG_TIMEOUT_SECONDS).stdout.strip()

    def close(self):
        os.kill(self.init, signal.SIGKILL)
        self.container.wait()


@pytest.fixture
def clean_root(request, fetched, tmp_path):
    run(["cp", "--archive", fetched(getattr(request, "param", "clean-root")) / "root", tmp_path / "root"])
    yield tmp_path / "root"
    shutil.rmtree(tmp_path / "root")


@pytest.fixture
def machine(clean_root):
    require_program("systemd-nspawn")
    with contextlib.closing(Machine(clean_root)) as booted:
        yield booted


def ccache_directory():
    return run(["ccache", "--get-config", "cache_dir"]).stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize("clean_root", ["clean-root", "clean-trixie"], indirect=True)
def test_the_packages_make_a_farm_of_a_clean_debian(machine, package):
    shutil.copytree(package("debian"), machine.root / "srv", dirs_exist_ok=True)
    install = "apt-get install --yes --no-install-recommends"
    machine.sh(f"{install} /srv/wheelfarm_*.deb /srv/wheelfarm-coordinator_*.deb")
    wait_until(lambda: (machine.root / "var/lib/wheelfarm/join-command").exists(), "the coordinator")
    before = (machine.root / "var/lib/wheelfarm/join-command").read_text()

    machine.sh(doc_commands("docs/install.md", "admin certs"))
    wait_until(lambda: (machine.root / "var/lib/wheelfarm/join-command").read_text() != before, "a line with TLS")
    machine.sh(f"{install} /srv/wheelfarm-worker_*.deb bazel-bootstrap")
    assert "now works for head:7070" in machine.sh((machine.root / "var/lib/wheelfarm/join-command").read_text())
    made = json.loads(machine.sh(doc_commands("docs/install.md", "admin token").strip() + " --json"))
    machine.sh(f"echo {made['token']} | {made['login_command']}", "ann")

    # Any other Python than the machine's own would be downloaded.
    python = machine.sh("python3 -V").split()[1]
    job = json.loads(machine.sh(f"wheelfarm build --sample --python {python} --json", "ann"))["job"]

    assert machine.sh(f"python3 -m venv v && . v/bin/activate && {job['wheel']['pip_command']} -q && "
                      "python -c 'import minitf; print(minitf.__name__)'", "ann") == "minitf"
    [worker] = json.loads(machine.sh("wheelfarm workers --json", "ann"))["workers"]
    assert worker["unenforced"] == []
    for service, user in (("coordinator", "wheelfarm"), ("worker", "wheelfarm-worker")):
        assert machine.sh(f"stat -c %U /proc/$(systemctl show -P MainPID wheelfarm-{service})") == user
        assert machine.sh(f"systemctl is-enabled wheelfarm-{service}") == "enabled"
    assert "wfjoin_" not in machine.sh("journalctl") and "wf_" not in machine.sh("journalctl -u 'wheelfarm-*'")
    # With no coordinator set, this command starts a private farm.
    assert machine.sh("XDG_CONFIG_HOME=/none wheelfarm build --sample | tail -n 1", "ann").startswith("pip install")

    machine.sh(f"{install} --reinstall /srv/*.deb")
    wait_until(lambda: machine.sh("wheelfarm workers 2>&1 | grep idle || true", "ann"), "the worker to be back")
    machine.sh("apt-get purge --yes wheelfarm wheelfarm-coordinator wheelfarm-worker")
    assert machine.sh("cat /proc/[0-9]*/comm | grep -c wheelfarm || true") == "0"
    assert (machine.root / "var/lib/wheelfarm/farm.db").exists() and not list(machine.root.glob("etc/**/wheelfarm*"))


@pytest.mark.slow
def test_the_quick_start_works_from_a_clone_for_an_unprivileged_user(machine):
    run(["git", "clone", "--bare", "--no-local", ROOT, machine.root / "srv/wheelfarm.git"])
    shutil.copytree(ccache_directory(), machine.root / "home/ann/.cache/ccache")
    install = "apt-get install --yes --no-install-recommends"
    # sudo cannot work here: bubblewrap, which keeps the tests offline, lets no process gain privileges.
    machine.sh(f"{install} git && rm /usr/bin/sudo && chown -R ann: /home/ann /srv/wheelfarm.git")
    commands = doc_commands("README.md", "deploy/quickstart.sh").strip()
    refusal = machine.sh(f"git clone -q file:///srv/wheelfarm.git; {commands} 2>&1 || true", "ann")
    machine.sh(f"{install} {refusal.split('install them as root and run this again:')[1]}")

    printed = machine.sh(f"export CMAKE_FLAGS={CMAKE_FLAGS}; {commands}", "ann")

    assert printed.splitlines()[-1].startswith("pip install")
    assert machine.sh("stat -c %U wheelfarm/*.whl", "ann") == "ann"
    # The root's headers may be newer than this machine's. The next test has the same ones.
    shutil.copytree(machine.root / "home/ann/.cache/ccache", ccache_directory(), dirs_exist_ok=True)


@pytest.mark.parametrize("release", ['ID=ubuntu\nVERSION_ID="22.04"', 'ID=debian\nVERSION_ID="11"'])
def test_the_quick_start_says_what_to_do_on_an_older_system(tmp_path, release):
    (tmp_path / "os-release").write_text(f'{release}\nPRETTY_NAME="Old Linux"\n')
    result = run(["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "os-release",
                  os.path.realpath("/etc/os-release"), ROOT / "deploy/quickstart.sh"], 1)
    assert "this is Old Linux; run deploy/make_packages.sh" in one_line(result)


@pytest.mark.slow
def test_debians_docker_compose_reads_the_compose_file():
    require_program("docker-compose")
    compose = ["/usr/bin/docker-compose", "--file", ROOT / "deploy/container/compose.yaml"]
    usual = run([*compose, "config"], env=clean_environment("/", WHEELFARM_APPARMOR="wheelfarm-worker")).stdout
    assert all(words in usual for words in ("name: wheelfarm_farm", "apparmor=wheelfarm-worker", "privileged: false"))
    its_own = run([*compose, "--env-file", ROOT / "deploy/container/compose-v1.env", "config"]).stdout
    assert "privileged: true" in its_own and "systempaths" not in its_own


@pytest.mark.slow
def test_buildah_builds_the_image_and_the_image_builds_the_sample(clean_root, tmp_path):
    require_program("buildah")
    buildah = ["buildah", "--root", tmp_path / "images", "--runroot", tmp_path / "run", "--storage-driver", "overlay"]
    base = run([*buildah, "from", "scratch"]).stdout.strip()
    run([*buildah, "copy", base, clean_root, "/"])
    run([*buildah, "config", "--env", "PATH=/usr/sbin:/usr/bin", base])
    run([*buildah, "commit", "--rm", base, "clean-debian"])
    run(["git", "clone", ROOT, tmp_path / "clone"])

    run([*buildah, "build", "--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/clean-debian",
         "--build-arg", f"CMAKE_FLAGS={CMAKE_FLAGS} {TEST_BUILD_TYPE}",
         "--volume", f"{ccache_directory()}:/root/.cache/ccache",
         "-f", "deploy/container/Containerfile", "-t", "wheelfarm", "."], cwd=tmp_path / "clone",
        timeout=LONG_TIMEOUT_SECONDS)

    container = run([*buildah, "from", "--pull-never", "wheelfarm"]).stdout.strip()
    try:
        # No engine runs here, and under buildah's chroot the kernel allows no user namespace.
        mount = run([*buildah, "mount", container]).stdout.strip()
        built = run(["bwrap", "--bind", mount, "/", "--dev", "/dev", "--bind", "/proc", "/proc",
                     "runuser", "--user", "wheelfarm", "--", "sh", "-c", "cd && wheelfarm build --sample"],
                    env={"PATH": "/usr/sbin:/usr/bin"})
        assert built.stdout.splitlines()[-1].startswith("pip install")
    finally:
        run([*buildah, "rm", "--all"])
        run([*buildah, "rmi", "--all", "--force"])
