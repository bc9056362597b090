"""Makes the wheel that has the Python client, with the whole tree inside it."""

import base64
import hashlib
import zipfile
from pathlib import Path

from bundle import HERE, PROGRAMS

CLIENT = HERE.parents[1] / "cli/python/wheelfarm"
# The pip of Ubuntu 20.04 does not know the second tag. Where glibc is too old, the launcher says so.
PLATFORMS = ["linux_x86_64", "manylinux_2_28_x86_64"]


def metadata(version: str) -> str:
    return (f"Metadata-Version: 2.1\nName: wheelfarm\nVersion: {version}\n"
            "Summary: The command and the Python client of a build farm for TensorFlow wheels\n"
            "Requires-Python: >=3.8\n")


def make_wheel(tree: Path, version: str, output: Path) -> None:
    info = f"wheelfarm-{version}.dist-info"
    files = {f"wheelfarm/{path.name}": path for path in [*CLIENT.glob("*.py"), CLIENT / "py.typed"]}
    files |= {f"wheelfarm/programs/{name}": tree / name for name in (tree / "lib/wheelfarm/files").read_text().split()}
    entries = {name: (path.read_bytes(), path.stat().st_mode) for name, path in sorted(files.items())}
    scripts = "".join(f"{name} = wheelfarm._launch:{name.replace('-', '_')}\n" for name in PROGRAMS)
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in PLATFORMS)
    for name, text in {"METADATA": metadata(version), "entry_points.txt": f"[console_scripts]\n{scripts}",
                       "WHEEL": f"Wheel-Version: 1.0\nGenerator: wheelfarm\nRoot-Is-Purelib: false\n{tags}"}.items():
        entries[f"{info}/{name}"] = (text.encode(), 0o100644)

    record = ""
    for name, (data, _) in entries.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    entries[f"{info}/RECORD"] = (f"{record}{info}/RECORD,,\n".encode(), 0o100644)
    with zipfile.ZipFile(output / f"wheelfarm-{version}-py3-none-{'.'.join(PLATFORMS)}.whl", "w") as wheel:
        for name, (data, mode) in entries.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
