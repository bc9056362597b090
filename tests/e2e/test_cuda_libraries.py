"""A CUDA wheel's pip line brings its libraries, and the `libraries` check opens them. NVIDIA's packages are stand-ins
here; the rehearsal with CUDA has the real ones."""

from harness import SAMPLE_CATALOG, checks_of, install_and_run, last_attempt, run
from wheels import members_of, write_package, write_wheel

CATALOG = SAMPLE_CATALOG + """shared_cuda = true
[[cuda_runtime]]
cuda = "11.2"
libraries = ["libcudart.so.11.0"]
packages = ["nvidia_cuda_runtime_cu11==11.8.89"]
cudnn_packages = ["8.5.0.96"]
"""
OPEN_CUDNN = "import ctypes, minitf; print(ctypes.CDLL('libcudnn.so.8').cudnnGetVersion())"


def serve_library(index, package, version, library, code, directory):
    (directory / "library.c").write_text(code)
    run(["gcc", "-shared", f"-Wl,-soname,{library}", "library.c", "-o", library], cwd=directory)
    write_package(index, package, version, b"", {f"nvidia/{package}/lib/{library}": (directory / library).read_bytes()})
    (index / "simple" / package).rename(index / "simple" / package.replace("_", "-"))


def with_shared_cuda(wheel, path, cuda_version, **versions):
    """Copies the sample's wheel, making it declare CUDA 11.2 and these libraries as TensorFlow's wheel does."""
    members = members_of(wheel)
    members["minitf/build_info.py"] = members["minitf/build_info.py"].replace(f'"{cuda_version}"'.encode(), b'"11.2"')
    members["minitf/cuda_config.h"] = "".join(f'#define TF_{name}_VERSION "{version}"\n'
                                              for name, version in versions.items()).encode()
    members["minitf/python/platform/self_check.py"] = b""
    members["minitf/__init__.py"] += b"from .python.platform import self_check\n"
    return write_wheel(path, members)


def test_a_wheel_is_published_only_if_its_pip_line_brings_each_library(make_farm, fast_venv, cuda_wheel, cuda_version,
                                                                       web_server, tmp_path):
    serve_library(web_server.directory, "nvidia_cuda_runtime_cu11", "11.8.89", "libcudart.so.11.0", "", tmp_path)
    serve_library(web_server.directory, "nvidia_cudnn_cu11", "8.5.0.96", "libcudnn.so.8",
                  "int cudnnGetVersion(void) { return 8500; }", tmp_path)
    farm = make_farm(catalog=CATALOG)
    index = f"http://{web_server.address}/simple"
    farm.start_worker("alpha", f'private_hosts = ["{web_server.address}"]\npip_index_url = "{index}"\n{fast_venv}')

    imported = farm.json("import", with_shared_cuda(cuda_wheel, tmp_path / "a.whl", cuda_version, CUDNN="8"))

    [check] = [check for check in imported["wheel"]["report"]["checks"] if check["name"] == "libraries"]
    assert check["result"] == "PASSED"
    assert "2 CUDA libraries were opened from NVIDIA's pip packages" in check["detail"]
    assert "it accepts their cuDNN 8.5" in check["detail"]
    assert install_and_run(tmp_path, f"PIP_INDEX_URL={index} {imported['pip_command']}", OPEN_CUDNN) == "8500"

    needs_more = with_shared_cuda(cuda_wheel, tmp_path / "b.whl", cuda_version, CUDNN="8", CUFFT="10")
    job = farm.json("import", needs_more, expect=1)["job"]

    assert checks_of(last_attempt(job)["report"])["libraries"] == "FAILED"
    assert "it cannot open libcufft.so.10" in job["failure"]
