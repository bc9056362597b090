"""The build backend (PEP 517) through which pip installs Wheelfarm from a checkout or a git URL."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    # The compiler and the libraries must be the system's, and not those of the environment that pip runs in.
    environment = {name: value for name, value in os.environ.items()
                   if not re.match(r"PYTHON|CONDA|(CC|CXX|C\w*FLAGS|LDFLAGS|LD_LIBRARY_PATH|CMAKE_PREFIX_PATH)$", name)
                   or name == "CMAKE_FLAGS"}
    environment["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
    made = subprocess.run(["deploy/make_packages.sh", "--wheel"], env=environment)
    if made.returncode != 0:
        raise SystemExit(made.returncode)
    [wheel] = Path("build/packages").glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    version = re.findall(r"project\(wheelfarm VERSION (\S+)", Path("CMakeLists.txt").read_text())[0]
    name = f"wheelfarm-{version}"
    info = Path(sdist_directory) / "PKG-INFO"
    info.write_text(f"Metadata-Version: 2.1\nName: wheelfarm\nVersion: {version}\n")
    with tarfile.open(Path(sdist_directory) / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(info, f"{name}/PKG-INFO")
        for path in subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")[:-1]:
            archive.add(path, f"{name}/{path}")
    info.unlink()
    return f"{name}.tar.gz"
