"""Inspects the 1.2 GB library of TensorFlow 2.14, beside cuobjdump and objdump, and checks that they agree.

usage: tests/fixtures.sh ~/.cache/wheelfarm-tests --large      some 600 MB, once
       python3 tests/bench/inspecting.py ~/.cache/wheelfarm-tests
"""

import collections
import json
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BIN  # noqa: E402
from wheels import cuobjdump_targets  # noqa: E402

HEAP_LIMIT = 256 << 20
# Mnemonics that start with a v or a k are those of AVX and later.
TALLY = r"$2 ~ /^[vk]/ { later++ } END { print later }"


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def inspect(path):
    """Runs inspect under the kernel's memory limit, and samples its private memory meanwhile."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(["prlimit", f"--data={HEAP_LIMIT}", BIN / "wheelfarm", "inspect", "--json", path],
                                   stdout=output)
        peak_mb = 0
        while process.poll() is None:
            sample = re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{process.pid}/status").read_text())
            peak_mb = max(peak_mb, int(sample[1]) / 1024 if sample else 0)
            time.sleep(0.02)
        assert process.returncode == 0
        output.seek(0)
        return json.load(output), peak_mb


def report(name, path):
    runs = [timed(lambda: inspect(path)) for _ in range(3)]
    print(f"{name}: median {statistics.median(seconds for _, seconds in runs):.1f} s, "
          f"{max(peak for (_, peak), _ in runs):.0f} MB of heap at most", flush=True)
    return runs[0][0][0]


def main(fixtures):
    [library] = (fixtures / "tf214-cuda").glob("lib/python3.*/site-packages/tensorflow/libtensorflow_cc.so.2")
    [binary] = report("inspect, the library", library)["binaries"]
    report("inspect, the whole wheel", next((fixtures / "tf214-cuda/wheel").iterdir()))

    ours = collections.defaultdict(collections.Counter)
    for group in binary["gpu_code"]:
        ours[group["section"]].update(dict.fromkeys(group["targets"], int(group["containers"])))
    theirs, seconds = timed(lambda: cuobjdump_targets(fixtures / "cuobjdump", library))
    print(f"cuobjdump: {seconds:.1f} s, {theirs.total()} entries for {' '.join(theirs)}")
    assert ours[".nv_fatbin"] == theirs
    print(f"  inspect finds the same, and {ours['.rodata'].total()} more in .rodata")

    sweep = f"objdump -d --no-show-raw-insn '{library}' | awk '{TALLY}'"
    counts, seconds = timed(lambda: subprocess.check_output(sweep, shell=True, text=True))
    later = sum(int(count) for name, count in binary["instructions"].items() if name != "sse")
    print(f"objdump and awk: {seconds:.0f} s, {counts.strip()} of AVX and later; inspect finds {later}")
    assert abs(later / int(counts.strip()) - 1) < 0.05

    versions = subprocess.run(["objdump", "-p", library], check=True, capture_output=True, text=True).stdout
    for name in ("GLIBC", "GLIBCXX", "CXXABI"):
        newest = max(re.findall(rf" {name}_([\d.]+)$", versions, re.MULTILINE),
                     key=lambda text: [*map(int, text.split("."))])
        assert binary[name.lower()] == newest


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
