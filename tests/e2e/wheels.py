"""Looks into wheels and makes altered ones, without the product's own code."""

import base64
import collections
import csv
import hashlib
import io
import re
import struct
import subprocess
import zipfile


def members_of(path):
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}


def record_entry(data):
    return ["sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode(), str(len(data))]


def assert_record_is_true(path):
    members = members_of(path)
    [record] = [name for name in members if name.endswith(".dist-info/RECORD")]
    listed = {row[0]: row[1:] for row in csv.reader(io.StringIO(members.pop(record).decode()))}
    assert listed == {record: ["", ""], **{name: record_entry(data) for name, data in members.items()}}


def write_wheel(path, members):
    [info] = {name.split("/")[0] for name in members if ".dist-info/" in name}
    members = {name: data for name, data in members.items() if name != f"{info}/RECORD"}
    rows = [",".join([name, *record_entry(data)]) for name, data in members.items()] + [f"{info}/RECORD,,"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**members, f"{info}/RECORD": "\n".join(rows) + "\n"}.items():
            wheel.writestr(name, data)
    return path


def write_package(index, name, version, code, more=()):
    info = f"{name}-{version}.dist-info"
    write_wheel(index / f"simple/{name}/{name}-{version}-py3-none-any.whl", {
        f"{name}.py": code,
        **dict(more),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"})


def altered(source, destination, member_suffix, old, new):
    """Copies a wheel, replacing some bytes in one member and updating RECORD."""
    members = members_of(source)
    [name] = [name for name in members if name.endswith(member_suffix)]
    assert old in members[name]
    return write_wheel(destination, {**members, name: members[name].replace(old, new)})


def native_library(path):
    return members_of(path)["minitf/_pywrap_tensorflow_internal.so"]


def gpu_targets(library):
    """Returns the targets of every CUDA fatbin entry, as sm_75 for machine code and compute_75 for PTX."""
    targets = set()
    for container in re.finditer(rb"\x50\xed\x55\xba\x01\x00\x10\x00", library):
        place = container.start() + 16
        end = place + struct.unpack_from("<Q", library, container.start() + 8)[0]
        while place < end:
            kind, _, header, payload = struct.unpack_from("<HHIQ", library, place)
            targets.add({1: "compute_%d", 2: "sm_%d"}[kind] % struct.unpack_from("<I", library, place + 28))
            place += header + payload
    return targets


def cuobjdump_targets(prefix, library):
    """Returns how many entries NVIDIA's own tool finds for each target."""
    listing = subprocess.run([prefix / "bin/cuobjdump", "-lelf", "-lptx", "-all", library], check=True, text=True,
                             capture_output=True).stdout
    return collections.Counter(f"{'sm' if kind == 'cubin' else 'compute'}_{number}"
                               for number, kind in re.findall(r"\.sm_(\w+)\.(cubin|ptx)$", listing, re.MULTILINE))
