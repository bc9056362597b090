"""perform.py REHEARSAL SCRATCH: takes a prepared rehearsal through a farm, and uses the wheel as its user would.

It needs a network with only a loopback.
"""

import contextlib
import json
import pathlib
import re
import shutil
import sys
import threading

from harness import Farm, checks_of, clean_environment, run
from prepare import new_environment
from repositories import commit, git
from web_server import WebServer

TIMEOUT_SECONDS = 1800
USERS_PROGRAM = """
import numpy as np, tensorflow as tf
images = np.random.RandomState(1).rand(32, 12, 12, 3).astype("float32")
model = tf.keras.models.Sequential([tf.keras.layers.Conv2D(4, 3, input_shape=(12, 12, 3)), tf.keras.layers.Flatten(),
                                    tf.keras.layers.Dense(1)])
model.compile(optimizer="adam", loss="mean_squared_error")
losses = model.fit(images, images.mean(axis=(1, 2, 3)), epochs=10, verbose=0).history["loss"]
assert losses[-1] < losses[0], losses
path = "model.keras" if hasattr(tf.keras, "ops") else "model.h5"
model.save(path)
np.testing.assert_allclose(tf.keras.models.load_model(path).predict(images), model.predict(images), atol=1e-5)
"""
# TensorFlow calls this before it uses a GPU. The argument is a buffer for its result.
OPEN_CUDA = """
import ctypes, tensorflow
[library] = {line.split()[-1] for line in open("/proc/self/maps") if "/libtensorflow_framework.so" in line}
names = ["_ZN%s8internal9DsoLoader22TryDlopenCUDALibrariesEv" % space for space in ("3tsl", "15stream_executor")]
[function] = [getattr(ctypes.CDLL(library), name) for name in names if hasattr(ctypes.CDLL(library), name)]
function(ctypes.create_string_buffer(64))
"""


def serve_source_and_index(rehearsal, version, server):
    source = server.directory / "tensorflow.git"
    shutil.copytree(rehearsal / "tree", source)
    commit(source)
    git(source, "tag", f"v{version}")
    (server.directory / "simple").symlink_to(rehearsal / "index")


def worker_config(rehearsal, known, server):
    parts = "".join(f'{part} = "{path}"\n' for part, path in known["parts"].items())
    return f"""private_hosts = ["{server.address}"]
        pip_index_url = "http://{server.address}/simple"
        memory_mb = 8000
        [[mirror]]
        original = "{known["spec"]["source"]["git"]["url"]}"
        url = "http://{server.address}/tensorflow.git"
        [[toolchain]]
        name = "rehearsal"
        mounts = ["{rehearsal}", "{rehearsal.parent / "conda"}"]
        {parts}"""


def use_as_printed(pip_command, known, server, directory):
    python = new_environment(known["parts"]["python"], directory / "venv")
    environment = clean_environment(directory, PATH=f"{python.parent}:/usr/bin:/bin", PIP_CONFIG_FILE="/dev/null",
                                    PIP_INDEX_URL=f"http://{server.address}/simple",
                                    PIP_TRUSTED_HOST=server.address.split(":")[0], PIP_COMPILE="false")
    # TensorFlow's own instructions start with this.
    run([python, "-m", "pip", "install", "--upgrade", "pip"], env=environment)
    run(["sh", "-c", pip_command], env=environment, cwd=directory, timeout=TIMEOUT_SECONDS)
    if known["spec"]["recipe"]["libcuda_stub"]:
        # Such a release does not load without the CUDA that the farm says the machine must have.
        libraries = pathlib.Path(known["parts"]["cuda"]) / "lib64"
        (directory / "libcuda.so.1").symlink_to(libraries / "stubs/libcuda.so")
        environment["LD_LIBRARY_PATH"] = f"{libraries}:{directory}"
    run([python, "-c", USERS_PROGRAM], env=environment, cwd=directory, timeout=TIMEOUT_SECONDS)
    if known["spec"].get("cuda_runtime", {}).get("packages"):
        said = run([python, "-c", OPEN_CUDA], env={**environment, "TF_CPP_VMODULE": "dso_loader=1",
                                                   "TF_CPP_MIN_LOG_LEVEL": "0"}).stderr
        assert "Successfully opened dynamic library libcudnn" in said and "library 'libcu" not in said, said


def check_machines_index(farm, wheel, server, directory):
    """The package's name alone must bring just what the whole pip line has installed."""
    gpus = [f'[[gpu]]\ncapability = "{int(target.split("_")[1]) / 10}"' for target in wheel["spec"]["caps"]]
    (farm.home / "node.toml").write_text("\n".join(['cpu_features = "haswell"', *gpus[:1]]))
    index = farm.json("machine", "add", "node", "node.toml")["index_url"]
    environment = clean_environment(directory, PIP_CONFIG_FILE="/dev/null", PIP_NO_CACHE_DIR="1",
                                    PIP_TRUSTED_HOST=server.address.split(":")[0])
    pip = [directory / "venv/bin/python", "-m", "pip"]
    run([*pip, "download", "--index-url", index, "--dest", directory / "files", "tensorflow"], env=environment,
        timeout=TIMEOUT_SECONDS)

    def normal(pins):
        return {re.sub(r"[-_.=]+", "-", pin).lower() for pin in pins if not re.match("(pip|setuptools|wheel)[-=]", pin)}

    files = [re.match(r".*?-\d[^-]*?(?=-|\.tar|\.zip)", path.name)[0] for path in (directory / "files").iterdir()]
    assert normal(files) == normal(run([*pip, "list", "--format=freeze"], env=environment).stdout.split())


def perform(rehearsal, scratch):
    """Returns the published wheel."""
    known = json.loads((rehearsal / "rehearsal.json").read_text())
    # The compile is what takes the disk, and there is none.
    catalog = (rehearsal / "catalog.toml").read_text() + (
        f'[[project]]\nname = "tensorflow"\nlike = "tensorflow"\ngit = "{known["spec"]["source"]["git"]["url"]}"\n'
        "disk_mb = 10000\n")
    with (WebServer(scratch / "www") as server,
          contextlib.closing(Farm(scratch, f'package_index = "http://{server.address}/simple"', catalog)) as farm):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        serve_source_and_index(rehearsal, known["spec"]["version"], server)
        farm.start_worker("worker", worker_config(rehearsal, known, server))
        build = farm.start_cli("build", *known["flags"], "--json", "-o", scratch / "dist")
        output, errors = build.communicate(timeout=TIMEOUT_SECONDS)
        assert build.returncode == 0, errors[-3000:]
        wheel = json.loads(output)["wheel"]
        checks = checks_of(wheel["report"])
        assert {name for name in checks if checks[name] != "PASSED"} <= {"gpu"}, wheel["report"]
        assert "model" in checks and ("libraries" in checks) == ("--cuda" in known["flags"])
        print(json.dumps(wheel["report"], indent=1), wheel["pip_command"], sep="\n")
        use_as_printed(wheel["pip_command"], known, server, scratch)
        check_machines_index(farm, wheel, server, scratch)
        server.shutdown()
        return wheel


if __name__ == "__main__":
    perform(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]))
