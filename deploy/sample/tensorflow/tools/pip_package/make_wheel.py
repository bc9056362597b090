"""Packs files as the package `minitf`: make_wheel.py NAME VERSION OUTDIR FILE..."""

import base64
import hashlib
import os
import sys
import zipfile

REQUIREMENTS = []


def record_row(path, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(data)}\n"


def main(name, version, destination, *sources):
    python = "cp%d%d" % sys.version_info[:2]
    tag = f"{python}-{python}{sys.abiflags}-linux_x86_64"
    info = f"{name}-{version}.dist-info"
    members = {}
    for source in sorted(sources, key=os.path.basename):
        with open(source, "rb") as file:
            members["minitf/" + os.path.basename(source)] = file.read()
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}",
                "Summary: A sample with TensorFlow's build interface", "Requires-Python: >=3.6"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in REQUIREMENTS]
    members[f"{info}/METADATA"] = ("\n".join(metadata) + "\n").encode()
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: minitf\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    rows = "".join(record_row(path, data) for path, data in members.items())
    members[f"{info}/RECORD"] = f"{rows}{info}/RECORD,,\n".encode()

    os.makedirs(destination, exist_ok=True)
    with zipfile.ZipFile(os.path.join(destination, f"{name}-{version}-{tag}.whl"), "w") as wheel:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if path.endswith(".so") else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
