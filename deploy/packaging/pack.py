"""Makes packages of a finished build. deploy/make_packages.sh compiles one and calls this."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from bundle import install_component, make_tree, version_of
from debian_packages import make_debian_packages
from python_wheel import make_wheel


def make_archive(build: Path, tree: Path, version: str, output: Path) -> None:
    for role in ("coordinator", "worker"):
        install_component(build, role, tree)
    name = f"wheelfarm-{version}-linux-x86_64"
    subprocess.run(["tar", "--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner",
                    f"--transform=s,^{tree.name},{name},", f"--file={output / name}.tar.gz", tree.name],
                   check=True, cwd=tree.parent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="CMake's build directory")
    parser.add_argument("output", type=Path)
    parser.add_argument("formats", nargs="+", choices=["archive", "wheel", "debian"])
    options = parser.parse_args()
    os.umask(0o022)  # Other users must be able to run what root has unpacked.
    output = options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        tree = Path(scratch) / "tree"
        make_tree(options.build, tree)
        version = version_of(tree)
        if "wheel" in options.formats:
            make_wheel(tree, version, output)
        if "debian" in options.formats:
            make_debian_packages(options.build, tree, version, Path(scratch), output)
        # This comes last, since it adds the services to the tree.
        if "archive" in options.formats:
            make_archive(options.build, tree, version, output)
    print(*sorted(output.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
