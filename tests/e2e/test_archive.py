"""The archive, on systems that have none of Wheelfarm's libraries."""

import json
import os
import re

import pytest

from harness import clean_environment, http, one_line, run, write_program
from other_system import OtherSystem

SYSTEMS = ["glibc228", *(pytest.param(release, marks=pytest.mark.slow) for release in ("bullseye", "trixie"))]
# This module gives every name that starts with "head" the loopback address, as one for mDNS or LDAP might.
NAME_SERVICE = """
#include <netdb.h>
#include <nss.h>
#include <string.h>
enum nss_status _nss_lab_gethostbyname2_r(const char* name, int family, struct hostent* host, char* buffer,
                                          size_t size, int* error, int* host_error) {
  static char address[] = {127, 0, 0, 1}, *addresses[] = {address, 0};
  if (strncmp(name, "head", 4) != 0 || family != AF_INET) return NSS_STATUS_NOTFOUND;
  *host = (struct hostent){"head", addresses + 1, AF_INET, 4, addresses};
  return NSS_STATUS_SUCCESS;
}
"""


@pytest.fixture
def make_system(as_root, fetched, package, tmp_path):
    def make(name, **options):
        system = OtherSystem(fetched(f"{name}-root") / "root", tmp_path, fetched("bazel-4.2.2"), **options)
        system.show(package("archive"), "/srv")
        return system
    return make


def unpack(system):
    system.sh("mkdir 'my tools' && tar -xf /srv/wheelfarm-*-linux-x86_64.tar.gz -C 'my tools' && "
              "ln -s \"$HOME\"/'my tools'/wheelfarm-*/bin/wheelfarm .")


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_user_without_root_gets_from_the_archive_to_an_installed_wheel(make_system, name, avx2_and_fma):
    system = make_system(name)
    assert system.sh("ls /usr/bin /usr/lib64 /usr/lib/x86_64-linux-gnu /lib64 2>/dev/null | "
                     "grep -cE '^(bwrap|git|qemu|skopeo|libgrpc|libprotobuf|libabsl)' || true") == "0"
    unpack(system)

    delivery = json.loads(system.sh("./wheelfarm build --sample --isa avx2,fma --json"))

    assert {check["result"] for check in delivery["wheel"]["report"]["checks"]} == {"PASSED"}
    assert system.sh(f"python3 -m venv v && . v/bin/activate && {delivery['pip_command']} --quiet && "
                     "python -c 'import minitf; print(minitf.__name__)'") == "minitf"


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_helper_programs_run_and_utf16_is_read(make_system, name):
    system = make_system(name)
    unpack(system)
    (system.home / "m.toml").write_text('cpu_features = ["sse3"]\n', encoding="utf-16")
    assert "verdict" in system.sh("./wheelfarm plan --sample --for m.toml --json")

    own_glibc = system.sh("getconf GNU_LIBC_VERSION").split()[1]
    assert json.loads(system.sh("./wheelfarm probe --json"))["glibc"] == own_glibc, "not the archive's own glibc"

    check = json.loads(system.sh("'my tools'/*/bin/wheelfarm-worker --check --json --state state"))
    assert check["can_work"]
    system.sh("""cd 'my tools'/*/lib/wheelfarm/tools; PATH=$PWD:$PATH; cd /tmp
        for tool in bwrap patch skopeo umoci xz zstd; do $tool --version; done; unzip -v
        git init -q a && git -C a -c user.name=a -c user.email=a@b commit -q --allow-empty -m a
        git clone file:///tmp/a b
        git ls-remote https://127.0.0.1:1/a 2>&1 | grep -i 'connect'""")


@pytest.mark.parametrize("name", SYSTEMS)
def test_names_are_looked_up_by_the_systems_own_modules(make_system, make_farm, name):
    farm = make_farm()
    system = make_system(name, etc={"nsswitch.conf": "hosts: files lab\n"})
    unpack(system)
    (system.home / "lab.c").write_text(NAME_SERVICE)
    system.sh("mkdir modules && gcc -shared -fPIC -pthread lab.c -o modules/libnss_lab.so.2")
    # The loader finds the module through its cache, as it finds an installed one.
    host_cache = system.home.parent / "other-etc/ld.so.cache"
    system.show(system.home / "modules", "/opt/modules")
    run(["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/opt", "--ro-bind", system.home / "modules", "/opt/modules",
         "--tmpfs", "/var/cache", "/sbin/ldconfig", "-X", "-f", os.devnull, "-C", host_cache, "/opt/modules"])

    url = farm.url.replace("127.0.0.1", "head.lab")
    assert "logged in" in system.sh(f"echo {farm.token} | ./wheelfarm login {url}")
    assert "head.lab" in (system.home / ".config/wheelfarm/config.toml").read_text()
    assert json.loads(system.sh("./wheelfarm jobs --json"))["jobs"] == []


def test_a_bare_machine_joins_with_one_line_and_builds_from_git(make_system, make_farm, unpacked, fork, tmp_path):
    farm = make_farm(tls=True, programs=unpacked, config='private_reads = true\npublic_url = "https://127.0.0.1:1/a"')
    system = make_system("glibc228")
    line = (farm.state / "install-command").read_text().strip()
    assert "pinned public key" in system.sh(re.sub(r"sha256//...", "sha256//AAA", line), expect=4)
    assert not (system.home / ".local/share").exists()
    farm.configure_with("cat note; getconf GNU_LIBC_VERSION; exit 1")
    (tmp_path / "note.diff").write_text("--- /dev/null\n+++ b/note\n@@ -0,0 +1 @@\n+it was patched\n")
    fork(farm.tree)
    job_id = farm.submit("--python", "3.9", "--source", fork.url, "--patch", tmp_path / "note.diff")
    config = (system.home / ".local/state/wheelfarm/worker.toml").read_text()
    (system.home / "worker.toml").write_text(f'private_hosts = ["{fork.host}"]\n{config}')

    printed = system.sh(f"{line} --config worker.toml --idle-seconds 2")

    assert printed.startswith("ready:") and "it was patched\nglibc 2.28\n" in farm.log(job_id)
    build_id = (unpacked.parent / "lib/wheelfarm/build-id").read_text().strip()
    assert [path.name for path in (system.home / ".local/share/wheelfarm").iterdir()] == [build_id]


def test_programs_that_were_replaced_under_a_running_coordinator_are_not_handed_out(make_farm, unpacked, tmp_path):
    run(["cp", "--archive", unpacked.parent, tmp_path / "tree"])
    farm = make_farm(programs=tmp_path / "tree/bin")
    (tmp_path / "tree/lib/wheelfarm/build-id").write_text("newer\n")
    assert b"newer" not in http(f"{farm.url}/install.sh")[1]
    assert b"restart the coordinator" in http(f"{farm.url}/wheelfarm.tar.gz")[1]


def test_a_python_without_headers_is_not_offered(make_system):
    system = make_system("glibc228")
    unpack(system)
    system.mounts += ["--tmpfs", "/usr/local/include/python3.9"]
    printed = system.sh("'my tools'/*/bin/wheelfarm-worker --check --state state")
    assert "python3 has no C headers" in printed and "Python 3.9" not in printed


def test_a_coordinator_from_a_build_tree_says_that_it_has_no_archive(farm):
    assert not (farm.state / "install-command").exists()
    for path in ("/install.sh", "/wheelfarm.tar.gz"):
        status, body = http(farm.url + path)
        assert status == 404 and b"make_packages.sh" in body


def test_every_file_from_the_distribution_has_its_licence(unpacked):
    top = unpacked.parent
    sources = (top / "share/wheelfarm/licenses/SOURCES").read_text()
    carried = [path.name for folder in ("glibc", "libraries") for path in (top / "lib/wheelfarm" / folder).iterdir()]
    owners = run(["dpkg-query", "--search", *(f"*/x86_64-linux-gnu/{name}" for name in carried)]).stdout
    packages = {*re.findall(r"(?m)^([^:\s]+)", owners), "bubblewrap", "git", "skopeo", "qemu-user-static"}
    assert len(packages) > 40
    for name in packages:
        assert f"\n{name}\t" in sources and (top / f"share/wheelfarm/licenses/{name}.copyright").stat().st_size > 100


@pytest.mark.parametrize("getconf, lack", [
    ("echo glibc 2.17", "needs glibc 2.28 or later, and the system has glibc 2.17"),
    ("exit 1", "the system has no glibc")])
def test_an_unsupported_system_gets_one_line(unpacked, tmp_path, getconf, lack):
    program = write_program(tmp_path / "getconf", f"#!/bin/sh\n{getconf}\n")
    result = run(["bwrap", "--dev-bind", "/", "/", "--ro-bind", program, "/usr/bin/getconf", unpacked / "wheelfarm",
                  "--version"], 1, env=clean_environment(tmp_path))
    assert lack in one_line(result)
