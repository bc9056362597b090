"""Makes the three Debian packages. They carry their own libraries, so they suit every release of Debian and Ubuntu."""

import shutil
import subprocess
from pathlib import Path

from bundle import HERE, copy_file, install_component, write_file

DEPLOY = HERE.parent
# With these the worker can build the sample, and check imported wheels, without downloading a toolchain.
HOST_TOOLCHAIN = "g++, perl, python3-dev, python3-venv"
OPTIONAL = "bazel-bootstrap, bubblewrap, libxml2"


def build_package(root: Path, fields: dict[str, str], scripts: Path, output: Path) -> None:
    name = fields["Package"]
    kilobytes = sum(path.stat().st_size for path in root.rglob("*")) // 1024
    fields = {**fields, "Architecture": "amd64", "Maintainer": "Wheelfarm <root@localhost>", "Section": "devel",
              "Priority": "optional", "Installed-Size": str(kilobytes)}
    write_file(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in fields.items()))
    for script in scripts.iterdir():
        text = script.read_text().replace("@service@", name).replace("@role@", name.removeprefix("wheelfarm-"))
        write_file(root / "DEBIAN" / script.name, text, 0o755 if text.startswith("#!") else 0o644)
    # Debian 11 cannot unpack the zstd that Ubuntu's dpkg would choose.
    subprocess.run(["dpkg-deb", "-Zxz", "-z1", "--root-owner-group", "--build", root, output], check=True,
                   stdout=subprocess.DEVNULL)


def make_debian_packages(build: Path, tree: Path, version: str, scratch: Path, output: Path) -> None:
    shutil.copytree(tree, scratch / "wheelfarm/usr")
    build_package(scratch / "wheelfarm", {
        "Package": "wheelfarm", "Version": version, "Depends": "libc6 (>= 2.28), ca-certificates",
        "Recommends": f"{HOST_TOOLCHAIN}, {OPTIONAL}",
        "Description": "build farm for TensorFlow wheels\n The wheelfarm command and the two daemons, with no service."
    }, DEPLOY / "debian/programs", output)

    depends = f"wheelfarm (= {version}), systemd-standalone-sysusers | systemd-sysusers | systemd"
    relations = {"coordinator": {"Depends": depends, "Suggests": "slurm-client"},
                 "worker": {"Depends": f"{depends}, {HOST_TOOLCHAIN}", "Recommends": OPTIONAL}}
    for role, fields in relations.items():
        root = scratch / f"wheelfarm-{role}"
        install_component(build, role, root / "usr")
        copy_file(DEPLOY / f"config/{role}.toml", root / f"etc/wheelfarm/{role}.toml", 0o644)
        copy_file(DEPLOY / "config" / root.name, root / "etc/default" / root.name, 0o644)
        build_package(root, {
            "Package": root.name, "Version": version, **fields,
            "Description": f"{role} of a build farm for TensorFlow wheels\n It runs as a service, with its own user."
        }, DEPLOY / "debian/service", output)
