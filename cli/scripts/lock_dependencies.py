"""Writes each dependency of a wheel, with its hash: lock_dependencies.py OUTPUT WHEEL [PIP_ARGUMENT...]

It runs in a new environment of the wheel's Python, which may be 2.7, so the types are in comments.
"""

import hashlib
import os
import re
import subprocess
import sys


def digest_of(path):
    # type: (str) -> str
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for piece in iter(lambda: file.read(1 << 20), b""):
            digest.update(piece)
    return digest.hexdigest()


def normal(name):
    # type: (str) -> str
    return re.sub(r"[-_.]+", "-", name).lower()


def main(output, wheel, *arguments):
    # type: (str, str, str) -> None
    # The files are downloaded because only a recent pip can report without that, and not every index gives hashes.
    directory = output + ".files"
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--dest", directory]
    if subprocess.call(pip + [wheel] + list(arguments)) != 0:
        sys.exit(1)
    lines = []
    for filename in sorted(os.listdir(directory), key=normal):
        parts = re.match(r"([^-]+)-([^-]+)-.*\.whl$", filename) or re.match(r"(.+)-([^-]+?)\.(tar\.\w+|zip)$", filename)
        if not parts:
            sys.exit("%s has no version in its name, so it cannot be pinned" % filename)
        if normal(parts.group(1)) != normal(re.split(r"[\[ ]", wheel)[0]):
            digest = digest_of(os.path.join(directory, filename))
            lines.append("%s==%s --hash=sha256:%s\n" % (normal(parts.group(1)), parts.group(2), digest))
    with open(output, "w") as file:
        file.writelines(lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
