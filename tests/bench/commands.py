"""Times plan and explain, each beside the nearest way of doing without it. It needs the build in build/.

usage: bwrap --dev-bind / / --unshare-net python3 tests/bench/commands.py
"""

import pathlib
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
WHEELFARM = shlex.quote(str(ROOT / "build/bin/wheelfarm"))
HOPELESS = ("--tf 1.4 --cuda 13.2 --cudnn 5.1 --caps 3.0,12.1 --python 3.14 --bazel 9 --compiler gcc-4.8 "
            "--isa sapphirerapids --feature mpi,nvcc --config numa")
BY_HAND = "./configure && bazel --batch build --nobuild //tensorflow/tools/pip_package:build_pip_package"
NOISE = ("[1,204 / 31,377] Compiling tensorflow/core/kernels/cwise_op_div.cc; 12s local ... (16 actions running)\n"
         "INFO: From Compiling tensorflow/core/kernels/conv_ops.cc:\n"
         "tensorflow/core/kernels/conv_ops.cc:88:21: warning: comparison of integers of different signs\n"
         "   88 |   for (int i = 0; i < dims.size(); ++i) {\n")


def report(name, command, runs, directory, status=0):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = subprocess.run(command, shell=True, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True,
                                env={"PATH": "/usr/bin:/bin", "HOME": str(directory)})
        seconds.append(time.perf_counter() - start)
        assert result.returncode == status, result.stderr
    print(f"{name:44} median {statistics.median(seconds) * 1000:7.0f} ms, slowest {max(seconds) * 1000:7.0f} ms")


def main(directory):
    report("starting the command", f"{WHEELFARM} --version", 50, directory)
    report("plan, accepted", f"{WHEELFARM} plan --tf 2.15 --caps 'RTX 4090'", 50, directory)
    report("plan, refused for nine flags", f"{WHEELFARM} plan {HOPELESS}", 50, directory, status=3)
    tree = shutil.copytree(ROOT / "deploy/sample", directory / "tree")
    report("peer: the sample's configure and analysis", BY_HAND, 3, tree)

    (directory / "matrix.toml").write_text(
        f"tf = {[f'2.{minor}' for minor in range(2, 22)]}\npython = {[f'3.{minor}' for minor in range(8, 13)]}\n"
        "cuda = ['none', 10.2, 11.2, 11.8, 12.5]\ncaps = 8.6\nisa = ['none', 'haswell']\n")
    report("dry run of 1,000 cells", f"{WHEELFARM} submit --dry-run -f matrix.toml", 3, directory)

    with open(directory / "build.log", "w") as log:
        for _ in range(1000):
            log.write(NOISE * (1_000_000 // len(NOISE)))
        log.write("gcc: fatal error: Killed signal terminated program cc1plus\n")
    report("explain, 1 GB within 256 MB of address space",
           f"ulimit -v 262144; {WHEELFARM} explain build.log | grep out-of-memory", 3, directory)
    report("peer: grep for errors", "grep -Ei 'error|fatal|killed' build.log", 3, directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(pathlib.Path(name))
