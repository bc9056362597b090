"""Turns a build into a tree that runs on any Linux from glibc 2.28, by adding the libraries and programs that it needs.

bin/ has launchers, and libexec/ the programs themselves. lib/wheelfarm/ has what comes from the distribution.
"""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = ["wheelfarm", "wheelfarm-coordinator", "wheelfarm-worker"]
HELPERS = [*(f"/usr/bin/{name}" for name in ("bwrap", "git", "patch", "skopeo", "umoci", "unzip", "xz", "zstd")),
           "/usr/lib/git-core/git-remote-http"]
# git starts these by name. Each is another name for one of the helpers.
ALIASES = {"git-remote-https": "git-remote-http", "git-upload-pack": "git upload-pack"}
# The system's modules for name lookups may need these, and would otherwise get those of its older glibc.
GLIBC_EXTRAS = ["libanl.so.1", "libdl.so.2", "libm.so.6", "libnsl.so.1", "libpthread.so.0", "libresolv.so.2",
                "librt.so.1", "libutil.so.1", "libnss_compat.so.2", "libnss_hesiod.so.2"]
# These are compiled into the programs, so no library of theirs shows that they need a licence.
HEADER_PACKAGES = ["libcli11-dev", "libkainjow-mustache-dev", "libtomlplusplus-dev"]
LIBRARY_DIRECTORY = Path("/usr/lib/x86_64-linux-gnu")


def output_of(*argv: str | Path) -> str:
    environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}  # A user's LD_LIBRARY_PATH must not choose the libraries.
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def libraries_of(programs: list[Path]) -> set[Path]:
    listing = output_of("ldd", *programs)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"cannot find the libraries {', '.join(missing)}")
    return {Path(path) for path in re.findall(r"(?m)^\t(?:\S+ => )?(/.*) \(0x", listing)}


def packages_of(files: set[Path]) -> dict[Path, str]:
    """Returns the package that each file comes from. dpkg may know a file in /usr by its older path outside it."""
    spellings = [(file, str(file.resolve()).removeprefix(prefix)) for file in files for prefix in ("", "/usr")]
    found = subprocess.run(["dpkg-query", "--search", *(path for _, path in spellings)], capture_output=True, text=True)
    owners = {path: package for package, path in re.findall(r"(?m)^([^\s:,]+)\S*: (/.*)", found.stdout)}
    packages = {file: owners[path] for file, path in spellings if path in owners}
    if unknown := files - packages.keys():
        raise SystemExit(f"{min(unknown)} is from no package, so its licence is unknown; build with the system's own")
    return packages


def copy_file(source: Path, target: Path, mode: int = 0o755) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(mode)


def write_file(target: Path, text: str, mode: int = 0o644) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text)
    target.chmod(mode)


def write_launcher(target: Path, bundle: str, programs: str) -> None:
    text = (HERE / "launcher.sh").read_text()
    write_file(target, text.replace("@bundle@", bundle).replace("@programs@", programs), 0o755)


def add_licences(packages: set[str], directory: Path) -> None:
    for package in packages:
        copy_file(Path(f"/usr/share/doc/{package}/copyright"), directory / f"{package}.copyright", 0o644)
    shutil.copytree("/usr/share/common-licenses", directory / "common-licenses")
    rows = output_of("dpkg-query", "--show", "--showformat=${Package}\t${source:Package}=${source:Version}\t"
                     "${Built-Using} ${Static-Built-Using}\n", *sorted(packages))
    system = re.findall(r'(?m)^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())[0]
    write_file(directory / "SOURCES", (
        f"The files in lib/wheelfarm are unchanged copies from these packages of {system}.\n"
        "Each row has a package, what 'apt-get source' takes to fetch its source, and the sources linked into it.\n"
        f"The licences that the copyright files name by path are in common-licenses.\n\n{rows}"))


def add_index(tree: Path) -> None:
    """Lists the files that a coordinator hands out to new workers, and names the build by their digest."""
    bundle = tree / "lib/wheelfarm"
    names = sorted(str(path.relative_to(tree)) for top in ("bin", "libexec", "lib/wheelfarm", "share/wheelfarm")
                   for path in (tree / top).rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for name in names:
        digest.update(name.encode() + hashlib.sha256((tree / name).read_bytes()).digest())
    write_file(bundle / "build-id", f"{version_of(tree)}-{digest.hexdigest()[:12]}\n")
    write_file(bundle / "files", "\n".join([*names, "lib/wheelfarm/build-id", "lib/wheelfarm/files"]) + "\n")


def version_of(tree: Path) -> str:
    return output_of(tree / "bin/wheelfarm", "--version").split()[-1]


def install_component(build: Path, component: str, prefix: Path) -> None:
    subprocess.run(["cmake", "--install", build, "--strip", "--component", component, "--prefix", prefix], check=True,
                   stdout=subprocess.DEVNULL)


def make_tree(build: Path, tree: Path) -> None:
    install_component(build, "programs", tree)
    bundle = tree / "lib/wheelfarm"
    (tree / "libexec").mkdir()
    programs = [(tree / "bin" / name).rename(tree / "libexec" / name) for name in PROGRAMS]
    for name in PROGRAMS:
        write_launcher(tree / "bin" / name, "../lib/wheelfarm", "../libexec")

    helpers = [Path(path) for path in HELPERS]
    for helper in helpers:
        copy_file(helper, bundle / "programs" / helper.name)
        write_launcher(bundle / "tools" / helper.name, "..", "../programs")
    for name, command in ALIASES.items():
        write_file(bundle / "tools" / name, f'#!/bin/sh\nexec "${{0%/*}}"/{command} "$@"\n', 0o755)
    qemu = next(path for path in map(Path, ("/usr/bin/qemu-x86_64-static", "/usr/bin/qemu-x86_64")) if path.exists())
    copy_file(qemu, bundle / "programs/qemu-x86_64")

    libraries = libraries_of(programs + helpers) | {LIBRARY_DIRECTORY / name for name in GLIBC_EXTRAS}
    packages = packages_of({*libraries, *helpers, qemu})
    for library in libraries:
        copy_file(library, bundle / ("glibc" if packages[library] == "libc6" else "libraries") / library.name)
    minor = str(os.confstr("CS_GNU_LIBC_VERSION")).split(".")[1]
    write_file(bundle / "run", (HERE / "run.sh").read_text().replace("@glibc_minor@", minor))
    add_licences({*packages.values(), *HEADER_PACKAGES}, tree / "share/wheelfarm/licenses")
    add_index(tree)
