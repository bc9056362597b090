#!/usr/bin/env python3
"""Prints common/catalog/data/tensorflow_official.toml: what TensorFlow's official wheels need of a machine.

Usage: official_wheels.py WHEELFARM INDEX_URL

WHEELFARM is the command, and INDEX_URL is the address of pip's simple index. About 25 GB are downloaded, one wheel at a
time. It also needs readelf.
"""
import base64
import dataclasses
import hashlib
import html
import itertools
import json
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.parse
import urllib.request
import zipfile
from typing import Any, Iterator

CATALOG = pathlib.Path(__file__).resolve().parent.parent / "common/catalog/data"
HEADING = """\
# What TensorFlow's official wheels for Linux x86-64 need of a machine. deploy/official_wheels.py writes this file.
# The Pythons of each release come from the package index. The rest comes from `wheelfarm inspect` of the first and
# the last release of each table. Those between them are taken to need the same.
applies_to = "tensorflow"
"""
WHEEL_NAME = re.compile(r"\w+-(\d+\.\d+\.\d+)-(?:\d+-)?cp(\d)(\d+)-cp\d+m?u?-(manylinux[\w.]*_x86_64)\.whl")
GLIBC_OF_TAG = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
# The folders of NVIDIA's pip packages, where they are not named after the library.
FOLDERS = {"cudart": "cuda_runtime"}
EXTRA = "and-cuda"


@dataclasses.dataclass
class Release:
    version: str
    pythons: list[str]
    # These describe its wheel for the newest Python.
    url: str
    platform: str


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def releases_of(package: str, index: str) -> list[Release]:
    """Returns the releases that are not yanked, the newest first."""
    with urllib.request.urlopen(f"{index.rstrip('/')}/{package}/") as response:
        page, base = response.read().decode(), response.url
    files = sorted((numbers(name[1]), (int(name[2]), int(name[3])), urllib.parse.urljoin(base, html.unescape(url)),
                    name[4])
                   for url, rest, text in re.findall(r'<a href="([^"]+)"([^<]*)>\s*([^<>\s]+)\s*</a>', page)
                   if (name := WHEEL_NAME.fullmatch(text)) and "data-yanked" not in rest)
    releases = []
    for version, group in itertools.groupby(files, lambda file: file[0]):
        own = list(group)
        pythons = ["%d.%d" % python for python in sorted({file[1] for file in own})]
        releases.append(Release(".".join(map(str, version)), pythons, own[-1][2], own[-1][3]))
    return releases[::-1]


def with_true_record(wheel: pathlib.Path) -> pathlib.Path:
    """The earliest wheels were given their tag by hand, which left their RECORD untrue."""
    copy = wheel.with_name("copy.whl")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        [record] = [name for name in source.namelist() if name.endswith(".dist-info/RECORD")]
        rows = [f"{record},,"]
        for name in source.namelist():
            if name != record and not name.endswith("/"):
                target.writestr(name, data := source.read(name))
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
                rows.append(f'"{name}",sha256={digest},{len(data)}')
        target.writestr(record, "\n".join(rows) + "\n")
    return copy


def inspect(command: str, wheel: pathlib.Path) -> Any:
    result = subprocess.run([command, "inspect", "--json", wheel], capture_output=True)
    if b"RECORD" in result.stderr:
        return json.loads(subprocess.check_output([command, "inspect", "--json", with_true_record(wheel)]))
    result.check_returncode()
    return json.loads(result.stdout)


def cuda_extra(wheel: pathlib.Path, libraries: list[str]) -> dict[str, Any]:
    """Describes the extra that installs CUDA, if the wheel has one and looks for what it installs."""
    with zipfile.ZipFile(wheel) as archive:
        [metadata] = [archive.read(name).decode() for name in archive.namelist() if name.endswith("-info/METADATA")]
        cudnn = re.search(rf"^Requires-Dist: (nvidia-cudnn-cu\d+)[^;]*?([=>])= ?([\d.]+).*{EXTRA}", metadata, re.M)
        if not cudnn:
            return {}
        name = next(name for name in archive.namelist() if "/libtensorflow_framework.so" in name)
        dynamic = subprocess.check_output(["readelf", "--dynamic", archive.extract(name, wheel.parent)], text=True)
        # Recent releases no longer open cuRAND, although their headers still name it.
        unused = () if b"GetCurandDsoHandle" in archive.read(name) else ("libcurand.",)
    stems = {each: each.split(".")[0].removeprefix("lib") for each in libraries if not each.startswith(unused)}
    unfound = [library for library, stem in stems.items() if f"/nvidia/{FOLDERS.get(stem, stem)}/lib" not in dynamic]
    return {"extra": EXTRA, "oldest_cudnn": f"{cudnn[1]}=={cudnn[3]}" * (cudnn[2] == ">"), "unfound_libraries": unfound}


def describe(command: str, package: str, release: Release) -> dict[str, Any]:
    name = urllib.parse.urlsplit(release.url).path.rsplit("/", 1)[1]
    print(name, file=sys.stderr)
    with tempfile.TemporaryDirectory() as directory:
        wheel = pathlib.Path(directory, name)
        with urllib.request.urlopen(release.url) as response, open(wheel, "wb") as file:
            shutil.copyfileobj(response, file, 1 << 20)
        needs = inspect(command, wheel)["requirements"]
        extra = cuda_extra(wheel, needs["opened_libraries"])
    # pip goes by the tag, even where the code would run on an older glibc.
    tag = release.platform.split("_x86_64")[0]
    glibc = max(needs["glibc"], GLIBC_OF_TAG.get(tag) or tag.removeprefix("manylinux_").replace("_", "."), key=numbers)
    return {"package": package, "inspected": name, "glibc": glibc,
            **{key: needs[key] for key in ("glibcxx", "isa", "cuda", "cudnn", "links_driver", "cuda_libraries")},
            **extra,
            "gpu_code": [[code["containers"], *code["targets"]] for code in needs["gpu_code"] if not code["empty"]]}


def needs_of(table: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what differs between wheels that need the same: the file's name, and the counts of containers."""
    return {**{key: value for key, value in table.items() if value}, "inspected": None,
            "gpu_code": sorted(row[1:] for row in table["gpu_code"])}


def tables_of(command: str, package: str, series: list[Release]) -> Iterator[dict[str, Any]]:
    """Groups the releases that need the same. A patch release may differ: 1.5.1 needs AVX, and 1.5.0 does not."""
    described: dict[int, dict[str, Any]] = {}

    def table(index: int) -> dict[str, Any]:
        if index not in described:
            described[index] = describe(command, package, series[index])
        return described[index]

    start = 0
    while start < len(series):
        last = next(index for index in range(len(series) - 1, start - 1, -1)
                    if needs_of(table(index)) == needs_of(table(start)))
        yield {**table(start), "releases": [[each.version, *each.pythons] for each in series[start:last + 1]]}
        start = last + 1


def as_toml(table: dict[str, Any]) -> str:
    text = "\n[[official]]\n"
    for key, value in table.items():
        if value and key in ("releases", "gpu_code"):
            text += f"{key} = [\n" + "".join(f"  {json.dumps(row)},\n" for row in value) + "]\n"
        elif value:
            text += f"{key} = {json.dumps(value)}\n"
    return text


def main(command: str, index: str) -> None:
    known = [numbers(table["latest"]) for table in tomllib.loads((CATALOG / "tensorflow.toml").read_text())["release"]]
    listed = {package: releases_of(package, index) for package in ("tensorflow", "tensorflow-gpu")}
    print(HEADING, end="")
    for series in sorted((version[:2] for version in known), reverse=True):
        # From 2.1 the two packages are the same.
        for package in listed if series < (2, 1) else ["tensorflow"]:
            releases = [each for each in listed[package] if numbers(each.version)[:2] == series]
            for table in tables_of(command, package, releases):
                print(as_toml(table), end="", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
