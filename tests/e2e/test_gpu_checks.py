"""Where and how a wheel is run on a GPU. There is none here: nvidia-smi and the driver are stand-ins, and so is the
kernel of each wheel that passes."""

import time

import pytest

from harness import SAMPLE_CATALOG, checks_of, http, last_attempt, one_line, run, wait_until, path_with_gpu
from wheels import altered

DRIVER = "int cuInit(unsigned flags) { return %d; }\nint cuDeviceGetCount(int *count) { *count = 1; return 0; }"
GPU_MATMUL = b'''product = native.matmul(left.data, right.data, left.shape[1], "GPU" in _devices[-1].upper())'''
GPU_CONVOLUTION = 'inputs, "GPU" in _devices[-1].upper()'
FAKE_KERNEL = '''product = native.matmul(left.data, right.data, left.shape[1], False)
    if "GPU" in _devices[-1]:
        import time
        print("began", time.time(), os.environ["CUDA_VISIBLE_DEVICES"], os.environ["CUDA_DISABLE_PTX_JIT"],
              os.path.exists("/build/stubs"))
        %s
        print("ended", time.time())'''


def with_fake_kernel(wheel, path, statement="pass"):
    wheel = altered(wheel, path, "ops.py", GPU_CONVOLUTION.encode(), b"inputs, False")
    return altered(wheel, path, "ops.py", GPU_MATMUL, (FAKE_KERNEL % statement).encode())


def start_gpu_worker(farm, name, config, *capabilities, error=0, directory="driver", **environment):
    rows = "\\n".join(f"Card {cap}, 16000, 580.65, {cap}, GPU-{name}-{i}" for i, cap in enumerate(capabilities))
    driver = farm.directory / f"{name}-lib" / directory
    driver.mkdir(parents=True)
    (driver / "cuda.c").write_text(DRIVER % error)
    run(["gcc", "-shared", "-Wl,-soname,libcuda.so.1", "cuda.c", "-o", "libcuda.so.1"], cwd=driver)
    return farm.start_worker(name, config, PATH=path_with_gpu(farm.directory, name, f"printf '{rows}\\n'"),
                             LD_LIBRARY_PATH=str(driver), **environment)


def wait_for_job(farm, job_id):
    wait_until(lambda: any(job["id"] == job_id for job in farm.json("jobs")["jobs"]), f"job {job_id}")
    return farm.finish(job_id)


def test_a_wheel_says_that_no_gpu_has_run_it_until_one_that_matches_joins(farm, fast_venv, cuda_wheel, tmp_path):
    farm.start_worker("plain", fast_venv)
    start_gpu_worker(farm, "newer", fast_venv, "9.0")
    imported = farm.cli("import", with_fake_kernel(cuda_wheel, tmp_path / "a.whl"))
    [wheel] = farm.json("wheels")["wheels"]
    assert wheel["spec"]["caps"] == ["sm_75", "compute_86"]

    def caveat_in_each_view():
        texts = [farm.cli(*words).stdout
                 for words in (["wheels"], ["wheels", "--for", "this-machine"], ["jobs"], ["status", "1"])]
        texts += [farm.cli("get", wheel["id"]).stderr, http(wheel["index_url"] + "minitf/")[1].decode()]
        return ["not run on a GPU" in text for text in texts]

    assert "not run on a GPU" in imported.stderr and all(caveat_in_each_view())
    farm.coordinator.stop()
    farm.start_coordinator()

    start_gpu_worker(farm, "match", fast_venv, "8.9", "6.1", "8.9", CUDA_VISIBLE_DEVICES="1,2",
                     CUDA_DEVICE_ORDER="PCI_BUS_ID")
    check = wait_for_job(farm, "2")

    assert (check["state"], check["gpu_check_of"], last_attempt(check)["worker_name"]) == \
        ("SUCCEEDED", wheel["id"], "match")
    assert " GPU-match-2 1 False\n" in farm.log("2")
    [verified] = farm.json("wheels")["wheels"]
    assert verified["report"]["checks"][:-1] == wheel["report"]["checks"] and verified["file"] == wheel["file"]
    assert "on Card 8.9 (8.9, driver 580.65) with PTX compilation off" in verified["report"]["checks"][-1]["detail"]
    assert not any(caveat_in_each_view())


def test_a_withheld_wheel_appears_once_a_working_gpu_has_run_it(make_farm, fast_venv, cuda_wheel, tmp_path):
    farm = make_farm(config="require_gpu_check = true")
    plain = farm.start_worker("plain", fast_venv)
    wheel = farm.json("import", with_fake_kernel(cuda_wheel, tmp_path / "a.whl"), expect=3)["wheel"]
    index = f"http://{farm.http}/variants/{wheel['variant']}/simple/minitf/"
    assert (wheel["state"], wheel["pip_command"], farm.json("wheels")["wheels"]) == ("WITHHELD", "", [])
    assert "on no index" in one_line(farm.cli("get", wheel["id"], expect=4, WHEELFARM_TOKEN=""))
    plain.stop()

    for job_id, name, options, reason in [("2", "broken", {"error": 999}, "the driver shows no GPU (CUDA error 999)"),
                                          ("3", "stubbed", {"directory": "stubs"}, "neither in the loader's cache")]:
        worker = start_gpu_worker(farm, name, fast_venv, "7.5", **options)
        assert wait_for_job(farm, job_id)["diagnosis"]["cause"] == "check-not-run"
        assert reason in farm.cli("status", "1").stdout and http(index)[0] == 404
        worker.stop()

    start_gpu_worker(farm, "good", fast_venv, "7.5")
    assert wait_for_job(farm, "4")["state"] == "SUCCEEDED" and http(index)[0] == 200


def test_the_reason_why_a_gpu_could_not_run_a_private_wheel_quotes_none_of_it(farm, fast_venv, cuda_wheel, tmp_path):
    start_gpu_worker(farm, "card", fast_venv, "7.5")
    failing = with_fake_kernel(cuda_wheel, tmp_path / "a.whl", "raise RuntimeError('my idea is out of memory')")
    farm.cli("import", failing)
    listing = http(f"{farm.url}/api/v1/wheels")[1].decode()
    assert "out of memory" in listing and "my idea" not in listing and "my idea" in farm.log("1")


def test_a_wheel_that_fails_on_a_gpu_leaves_its_index(farm, fast_venv, cuda_wheel, tmp_path):
    farm.start_worker("plain", fast_venv)
    failing = with_fake_kernel(cuda_wheel, tmp_path / "a.whl", "raise RuntimeError('no kernel image is available')")
    wheel = farm.json("import", failing)["wheel"]

    start_gpu_worker(farm, "card", fast_venv, "7.5")

    assert "no kernel image" in wait_for_job(farm, "2")["failure"]
    assert http(wheel["index_url"])[0] == 404 and farm.json("wheels")["wheels"] == []
    assert farm.json("get", wheel["id"])["wheel"]["caveats"] == ["failed its gpu check", "imported by admin"]
    assert "stays off every index" in one_line(farm.cli("admin", "yank", "--undo", wheel["id"], expect=3))
    again = farm.json("import", failing, expect=1)["job"]
    assert checks_of(last_attempt(again)["report"])["gpu"] == "FAILED"


@pytest.mark.slow
def test_two_jobs_never_use_one_gpu_at_once(farm, fast_venv, cuda_wheel, tmp_path):
    start_gpu_worker(farm, "card", fast_venv, "8.6").stop()
    for name in ("one", "two"):
        farm.start_worker(name, fast_venv, PATH=f"{tmp_path}/card-bin:/usr/bin:/bin",
                          LD_LIBRARY_PATH=f"{tmp_path}/card-lib/driver")
    holding = "open('/out/holding', 'w')\n        while os.path.exists('/out/holding'): time.sleep(0.1)"
    imports = [farm.start_cli("import", with_fake_kernel(cuda_wheel, tmp_path / "a.whl", holding))]
    [mark] = wait_until(lambda: list(tmp_path.glob("*/attempts/job-1.1/*/out/holding")), "job 1 to have the GPU")
    imports.append(farm.start_cli("import", with_fake_kernel(cuda_wheel, tmp_path / "b.whl")))
    wait_until(lambda: len(farm.json("jobs")["jobs"]) == 2 and "waiting for a GPU" in farm.log("2"), "job 2 to ask")
    time.sleep(3)  # Without a lock, job 2 would begin in a tenth of this time.
    mark.unlink()
    assert [process.wait() for process in imports] == [0, 0]

    assert {last_attempt(farm.job(job))["worker_name"] for job in "12"} == {"one", "two"}
    first, second = ([float(line.split()[1]) for line in farm.log(job).splitlines()
                      if line.startswith(("began", "ended"))] for job in "12")
    assert first[1] < second[0]


@pytest.mark.slow
def test_a_wheel_that_links_to_the_driver_gets_the_stub_on_the_cpu_and_never_on_the_gpu(make_farm, cuda_version):
    farm = make_farm(catalog=SAMPLE_CATALOG + "[[era]]\ngpu = true\nlibcuda_stub = true")
    farm.edit("tensorflow/python/BUILD", '"-ldl",',
              '"-ldl", "-Wl,--no-as-needed", "-L%s/lib64/stubs" % CUDA_PATH, "-lcuda",')
    farm.edit("tensorflow/python/ops.py", GPU_MATMUL.decode(), FAKE_KERNEL % "pass")
    farm.edit("tensorflow/python/ops.py", GPU_CONVOLUTION, "inputs, False")
    farm.edit("tensorflow/python/BUILD", 'cmd = PYTHON', 'cmd = "LD_LIBRARY_PATH=/build/stubs " + PYTHON')
    start_gpu_worker(farm, "card", "", "7.5")

    built = farm.json("build", "--sample", "--cuda", cuda_version, "--caps", "7.5")

    assert built["wheel"]["requirements"]["links_driver"]
    assert set(checks_of(built["wheel"]["report"]).values()) == {"PASSED"}
    assert "driver=/wheelfarm/driver/libcuda.so.1\n" in farm.log("1") and " 1 False\n" in farm.log("1")
    assert "without NVIDIA's driver" in farm.cli("inspect", built["path"], "--for", "this-machine", expect=1).stderr
    assert set(checks_of(farm.json("import", built["path"])["wheel"]["report"]).values()) == {"PASSED"}
