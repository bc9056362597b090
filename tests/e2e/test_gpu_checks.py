"""Where and how a wheel is run on a GPU. There is none here: nvidia-smi and the driver are stand-ins, and so is the
kernel of each wheel that passes."""

import pytest

from harness import SAMPLE_CATALOG, checks_of, http, last_attempt, one_line, run, wait_until, with_gpu
from wheels import altered

DRIVER = "int cuInit(unsigned flags) { return %d; }\nint cuDeviceGetCount(int *count) { *count = 1; return 0; }"
ON_THE_GPU = b'''product = native.matmul(left.data, right.data, left.shape[1], "GPU" in _devices[-1].upper())'''
CONVOLVING = 'inputs, "GPU" in _devices[-1].upper()'
PRETENCE = '''product = native.matmul(left.data, right.data, left.shape[1], False)
    if "GPU" in _devices[-1]:
        import time
        print("began", time.time(), os.environ["CUDA_VISIBLE_DEVICES"], os.environ["CUDA_DISABLE_PTX_JIT"],
              os.path.exists("/build/stubs"))
        %s
        print("ended", time.time())'''


def pretending(wheel, path, statement="pass"):
    wheel = altered(wheel, path, "ops.py", CONVOLVING.encode(), b"inputs, False")
    return altered(wheel, path, "ops.py", ON_THE_GPU, (PRETENCE % statement).encode())


def start_gpu_worker(farm, name, *capabilities, error=0, directory="driver", **environment):
    rows = "\\n".join(f"Card {cap}, 16000, 580.65, {cap}, GPU-{name}-{i}" for i, cap in enumerate(capabilities))
    driver = farm.directory / f"{name}-lib" / directory
    driver.mkdir(parents=True)
    (driver / "cuda.c").write_text(DRIVER % error)
    run(["gcc", "-shared", "-Wl,-soname,libcuda.so.1", "cuda.c", "-o", "libcuda.so.1"], cwd=driver)
    return farm.start_worker(name, PATH=with_gpu(farm.directory, name, f"printf '{rows}\\n'"),
                             LD_LIBRARY_PATH=str(driver), **environment)


def ended(farm, job_id):
    wait_until(lambda: any(job["id"] == job_id for job in farm.json("jobs")["jobs"]), f"job {job_id}")
    return farm.finish(job_id)


def test_a_wheel_says_that_no_gpu_has_run_it_until_one_that_matches_joins(farm, cuda_wheel, tmp_path):
    farm.start_worker("plain")
    start_gpu_worker(farm, "newer", "9.0")
    imported = farm.cli("import", pretending(cuda_wheel, tmp_path / "a.whl"))
    [wheel] = farm.json("wheels")["wheels"]
    assert wheel["spec"]["caps"] == ["sm_75", "compute_86"]

    def where_it_is_said():
        texts = [farm.cli(*words).stdout
                 for words in (["wheels"], ["wheels", "--for", "this-machine"], ["jobs"], ["status", "1"])]
        texts += [farm.cli("get", wheel["id"]).stderr, http(wheel["index_url"] + "minitf/")[1].decode()]
        return ["not run on a GPU" in text for text in texts]

    assert "not run on a GPU" in imported.stderr and all(where_it_is_said())
    farm.coordinator.stop()
    farm.start_coordinator()

    start_gpu_worker(farm, "match", "8.9", "6.1", "8.9", CUDA_VISIBLE_DEVICES="1,2", CUDA_DEVICE_ORDER="PCI_BUS_ID")
    check = ended(farm, "2")

    assert (check["state"], check["gpu_check_of"], last_attempt(check)["worker_name"]) == \
        ("SUCCEEDED", wheel["id"], "match")
    assert " GPU-match-2 1 False\n" in farm.log("2")
    [proven] = farm.json("wheels")["wheels"]
    assert proven["report"]["checks"][:-1] == wheel["report"]["checks"] and proven["file"] == wheel["file"]
    assert "on Card 8.9 (8.9, driver 580.65) with PTX compilation off" in proven["report"]["checks"][-1]["detail"]
    assert not any(where_it_is_said())


def test_a_withheld_wheel_appears_once_a_working_gpu_has_run_it(make_farm, cuda_wheel, tmp_path):
    farm = make_farm(config="require_gpu_check = true")
    plain = farm.start_worker("plain")
    wheel = farm.json("import", pretending(cuda_wheel, tmp_path / "a.whl"), expect=3)["wheel"]
    index = f"http://{farm.http}/variants/{wheel['variant']}/simple/minitf/"
    assert (wheel["state"], wheel["pip_command"], farm.json("wheels")["wheels"]) == ("WITHHELD", "", [])
    assert "on no index" in one_line(farm.cli("get", wheel["id"], expect=4, WHEELFARM_TOKEN=""))
    plain.stop()

    for job_id, name, options, reason in [("2", "broken", {"error": 999}, "the driver shows no GPU (CUDA error 999)"),
                                          ("3", "stubbed", {"directory": "stubs"}, "neither in the loader's cache")]:
        worker = start_gpu_worker(farm, name, "7.5", **options)
        assert ended(farm, job_id)["diagnosis"]["cause"] == "check-not-run"
        assert reason in farm.cli("status", "1").stdout and http(index)[0] == 404
        worker.stop()

    start_gpu_worker(farm, "good", "7.5")
    assert ended(farm, "4")["state"] == "SUCCEEDED" and http(index)[0] == 200


def test_the_reason_why_a_gpu_could_not_run_a_private_wheel_quotes_none_of_it(farm, cuda_wheel, tmp_path):
    start_gpu_worker(farm, "card", "7.5")
    farm.cli("import", pretending(cuda_wheel, tmp_path / "a.whl", "raise RuntimeError('my idea is out of memory')"))
    told = http(f"{farm.url}/api/v1/wheels")[1].decode()
    assert "out of memory" in told and "my idea" not in told and "my idea" in farm.log("1")


def test_a_wheel_that_fails_on_a_gpu_leaves_its_index(farm, cuda_wheel, tmp_path):
    farm.start_worker("plain")
    failing = pretending(cuda_wheel, tmp_path / "a.whl", "raise RuntimeError('no kernel image is available')")
    wheel = farm.json("import", failing)["wheel"]

    start_gpu_worker(farm, "card", "7.5")

    assert "no kernel image" in ended(farm, "2")["failure"]
    assert http(wheel["index_url"])[0] == 404 and farm.json("wheels")["wheels"] == []
    assert farm.json("get", wheel["id"])["wheel"]["caveats"] == ["failed its gpu check", "imported by admin"]
    assert "stays off every index" in one_line(farm.cli("admin", "yank", "--undo", wheel["id"], expect=3))
    again = farm.json("import", failing, expect=1)["job"]
    assert checks_of(last_attempt(again)["report"])["gpu"] == "FAILED"


@pytest.mark.slow
def test_two_jobs_take_turns_on_one_gpu(farm, cuda_wheel, tmp_path):
    start_gpu_worker(farm, "card", "8.6").stop()
    for name in ("one", "two"):
        farm.start_worker(name, PATH=f"{tmp_path}/card-bin:/usr/bin:/bin",
                          LD_LIBRARY_PATH=f"{tmp_path}/card-lib/driver")
    imports = [farm.start_cli("import", pretending(cuda_wheel, tmp_path / f"{name}.whl", f"time.sleep(4)  # {name}"))
               for name in "ab"]
    assert [process.wait() for process in imports] == [0, 0]

    assert {last_attempt(farm.job(job))["worker_name"] for job in "12"} == {"one", "two"}
    first, second = sorted([float(line.split()[1]) for line in farm.log(job).splitlines()
                            if line.startswith(("began", "ended"))] for job in "12")
    assert first[1] < second[0]


@pytest.mark.slow
def test_a_wheel_that_links_to_the_driver_gets_the_stub_on_the_cpu_and_never_on_the_gpu(make_farm, cuda_version):
    farm = make_farm(catalog=SAMPLE_CATALOG + "[[era]]\ngpu = true\nlibcuda_stub = true")
    farm.edit("tensorflow/python/BUILD", '"-ldl",',
              '"-ldl", "-Wl,--no-as-needed", "-L%s/lib64/stubs" % CUDA_PATH, "-lcuda",')
    farm.edit("tensorflow/python/ops.py", ON_THE_GPU.decode(), PRETENCE % "pass")
    farm.edit("tensorflow/python/ops.py", CONVOLVING, "inputs, False")
    farm.edit("tensorflow/python/BUILD", 'cmd = PYTHON', 'cmd = "LD_LIBRARY_PATH=/build/stubs " + PYTHON')
    start_gpu_worker(farm, "card", "7.5")

    built = farm.json("build", "--sample", "--cuda", cuda_version, "--caps", "7.5")

    assert built["wheel"]["requirements"]["links_driver"]
    assert set(checks_of(built["wheel"]["report"]).values()) == {"PASSED"}
    assert "driver=/wheelfarm/driver/libcuda.so.1\n" in farm.log("1") and " 1 False\n" in farm.log("1")
    assert "without NVIDIA's driver" in farm.cli("inspect", built["path"], "--for", "this-machine", expect=1).stderr
    assert set(checks_of(farm.json("import", built["path"])["wheel"]["report"]).values()) == {"PASSED"}
