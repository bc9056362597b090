"""describe_toolchain.py stamp|contents: prints a digest of what decides a build's results and is in no key of Bazel's.

PYTHON, BAZEL, GCC and CLANG are programs, CUDA is the toolkit, and LIBRARIES has one prefix on each line. Those that
the build does not use are empty. The stamp is quick, and changes whenever the contents may have. Any failure ends the
script, since a digest of part of a toolchain could be another's too. The toolchain's Python may be 2.7.
"""

import errno
import hashlib
import os
import re
import stat
import subprocess
import sys
import sysconfig

MYPY = False
if MYPY:
    from typing import Iterator, List, Set, Tuple  # noqa: F401

LAUNCHERS = "/wheelfarm/bin/"
COMPILERS = [os.environ[name] for name in ("GCC", "CLANG") if os.environ[name]]
CUDA = os.environ["CUDA"]
PREFIXES = [prefix for prefix in os.environ["LIBRARIES"].split("\n") if prefix]


def output_of(*argv):
    # type: (*str) -> str
    return subprocess.check_output(argv, stderr=subprocess.STDOUT, universal_newlines=True)


def ask_compilers(*arguments):
    # type: (*str) -> List[str]
    return [line for compiler in COMPILERS for line in output_of(compiler, *arguments).splitlines()]


def programs():
    # type: () -> List[str]
    """A compiler names a part that it does not have, or one that it finds on PATH, without a directory."""
    names = [os.environ["PYTHON"]] + COMPILERS
    if os.environ["CLANG"].startswith(LAUNCHERS):
        names.append(output_of(os.environ["CLANG"], "-print-prog-name=clang").strip())
    for part in ("cc1", "cc1plus", "collect2", "as", "ld", "ld.gold", "ld.lld"):
        names += ask_compilers("-print-prog-name=" + part)
    found = []  # type: List[str]
    for name in names:
        paths = [os.path.join(directory, name) for directory in os.environ["PATH"].split(":")]
        found += [path for path in paths if os.path.isfile(path)][:1]
    return found


def own_libraries(program):
    # type: (str) -> List[str]
    """A compiler's own code may lie in these. The rest of its libraries do not change what it writes."""
    try:
        listing = output_of("ldd", program)
    except subprocess.CalledProcessError as error:
        if "not a dynamic executable" in error.output:
            return []
        raise
    return re.findall(r"(?m)^\slib(?:LLVM|clang|bfd|opcodes|isl|mpfr|mpc|python).* => (.*) \(0x", listing)


def places():
    # type: () -> List[str]
    """The files and directories that count by their contents."""
    found = sorted(set(programs()))
    found += [library for program in found for library in own_libraries(program)]
    found += [os.environ["BAZEL"], sysconfig.get_path("include")]
    found += ask_compilers("-print-file-name=libstdc++.so") + ask_compilers("-print-file-name=libgcc.a")
    headers = [line[1:] for line in ask_compilers("-E", "-Wp,-v", "-x", "c++", os.devnull) if line.startswith(" /")]
    if COMPILERS and not headers:
        sys.exit("the compiler names no directory of headers")
    found += headers + [prefix + "/include" for prefix in PREFIXES]
    if CUDA:
        found += [CUDA + "/" + name for name in ("include", "nvvm/bin", "nvvm/libdevice", "bin/nvcc", "bin/ptxas",
                                                 "bin/fatbinary", "bin/nvlink", "bin/cudafe++")]
    return sorted({os.path.normpath(place) for place in found if place.startswith("/")})


def files_under(path, seen):
    # type: (str, Set[Tuple[int, int]]) -> Iterator[Tuple[str, os.stat_result]]
    """Follows links, and enters each directory once. What is missing or unreadable is so to the compiler too."""
    try:
        info = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP):
            return
        raise
    if stat.S_ISREG(info.st_mode):
        yield path, info
    elif stat.S_ISDIR(info.st_mode) and (info.st_dev, info.st_ino) not in seen and os.access(path, os.R_OK):
        seen.add((info.st_dev, info.st_ino))
        for name in sorted(os.listdir(path)):
            for found in files_under(path + "/" + name, seen):
                yield found


def nvidia_libraries():
    # type: () -> List[str]
    """They are gigabytes, and have their whole version in their names."""
    directories = [prefix + "/" + name for prefix in [CUDA] * bool(CUDA) + PREFIXES
                   for name in ("lib64", "lib", "lib/x86_64-linux-gnu")]
    paths = [directory + "/" + name for directory in directories if os.path.isdir(directory)
             for name in os.listdir(directory) if re.match(r"lib(cu[^rp]|curand|cupti|nccl|nvinfer|mpi)", name)]
    return sorted({"%s %d" % (path, os.path.getsize(path)) for path in paths if not os.path.islink(path)})


def main():
    # type: () -> None
    digest = hashlib.sha256()

    def add(text):
        # type: (str) -> None
        digest.update((os.fsencode(text) if sys.version_info[0] > 2 else text) + b"\n")  # type: ignore[operator]

    for line in ask_compilers("--version") + nvidia_libraries():
        add(line)
    seen = set()  # type: Set[Tuple[int, int]]
    for path, info in (found for place in places() for found in files_under(place, seen)):
        add("%s %d" % (path, info.st_size))
        # A launcher is written anew for each attempt.
        if sys.argv[1] == "stamp" and not path.startswith(LAUNCHERS):
            add("%d %d %r %r" % (info.st_dev, info.st_ino, info.st_mtime, info.st_ctime))
        elif os.access(path, os.R_OK):
            with open(path, "rb") as file:
                for piece in iter(lambda: file.read(1 << 20), b""):
                    digest.update(piece)
    print(digest.hexdigest())


main()
