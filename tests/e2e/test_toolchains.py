"""Toolchains that the farm prepares: from images, downloads and an administrator's folder."""

import io
import json
import random
import re
import shlex
import shutil
import urllib.parse
import zipfile

import pytest
from harness import (SAMPLE_CATALOG, action_counts, free_port, http, install_and_run, last_attempt, one_line, run,
                     serving, skip_or_fail, wait_until)
from layers import layers_of, mirror, publish, sha256, tar_of
from protocol import FakeWorker
from wheels import native_library

BAZEL_RELEASES = "https://github.com/bazelbuild/bazel/releases/download"
SHOW_PARTS = "grep -r . /wheelfarm/parts/*/include | sort; exit 1"


def nvcc(version):
    """Returns a fake nvcc that only prints its version, for the tests that stop at configure."""
    return f"#!/bin/sh\necho 'Cuda compilation tools, release {version}'\n"


def nccl_header(minor, patch):
    return f"#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n"


def serve_official_bazel(web_server, fetched, version):
    name = f"bazel-{version}-linux-x86_64"
    publish(web_server, f"bazel/{version}/{name}", (fetched(f"official-bazel-{version}") / name).read_bytes())
    return mirror(BAZEL_RELEASES, f"http://{web_server.address}/bazel")


def farm_for_bazel(make_farm, version, catalog=""):
    return make_farm(catalog='applies_to = "sample"\n' + SAMPLE_CATALOG + catalog +
                     f'[[release]]\nlatest = "2.8.0"\nlike = "2.8"\nbazel = "{version}"\n')


def parts_with_bazel_6(fetched, parts):
    parts.mkdir(exist_ok=True)
    (parts / "bazel-6.5.0").symlink_to(fetched("bazel-6.5.0"))
    return f'parts = "{parts}"\n'


def farm_for_old_bazel(make_farm, version):
    farm = farm_for_bazel(make_farm, version)
    farm.edit("third_party/toolchain/generate.bzl", '"exec"', '"host"')
    return farm


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.0.0", "0.26.1"])
def test_bazels_official_release_is_prepared_once_for_the_whole_farm(make_farm, web_server, fetched, version):
    farm = farm_for_old_bazel(make_farm, version)
    config = serve_official_bazel(web_server, fetched, version)
    workers = [farm.start_worker(name, config) for name in ("alpha", "beta")]
    jobs = [farm.finish(job_id) for job_id in [farm.submit(), farm.submit("--isa", "sse3")]]

    assert [job["state"] for job in jobs] == ["SUCCEEDED"] * 2
    assert {last_attempt(job)["worker_name"] for job in jobs} == {"alpha", "beta"}
    assert len({last_attempt(job)["toolchain_fingerprint"] for job in jobs}) == 1
    assert web_server.requested == [f"/bazel/{version}/bazel-{version}-linux-x86_64"]
    assert f"Bazel {version} was prepared by job 1" in farm.log("2")

    for worker in workers:
        worker.stop()
    farm.start_worker("offline", "download_toolchains = false")
    cached, ran = action_counts(farm.json("build", "--sample", "--force")["job"])
    assert cached > 30 and ran == 0


@pytest.fixture
def registry(tmp_path):
    port = free_port()
    (tmp_path / "registry.yml").write_text(json.dumps({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}"}}))
    with serving(["docker-registry", "serve", tmp_path / "registry.yml"], port) as server:
        server.port = port
        yield server


def push_image(root_archive, registry, directory):
    image = f"{directory}/image:latest"
    run(["umoci", "init", "--layout", directory / "image"])
    run(["umoci", "new", "--image", image])
    run(["umoci", "raw", "add-layer", "--image", image, root_archive])
    run(["skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--digestfile", directory / "digest",
         f"oci:{image}", f"docker://127.0.0.1:{registry.port}/lab/debian:12"])
    return (directory / "digest").read_text()


def publish_debian_package(web_server, directory):
    """Publishes a package that gives a file to another group, which a sandbox with one user cannot really do."""
    control = "Package: marker\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a header\n"
    files = {"DEBIAN/control": control, "DEBIAN/postinst": "#!/bin/sh\nchown root:adm /usr/include/marker.h\n",
             "usr/include/marker.h": 'extern const char kMark[] = "from apt";\n'}
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
        (directory / name).chmod(0o755)
    run(["dpkg-deb", "--root-owner-group", "--build", directory, directory / "marker.deb"])
    data = (directory / "marker.deb").read_bytes()
    publish(web_server, "apt/marker.deb", data)
    publish(web_server, "apt/Packages",
            f"{control}Filename: ./marker.deb\nSize: {len(data)}\nSHA256: {sha256(data)}\n".encode())


IMAGE_TOOLCHAIN = """
hosts = ["files.lab.test"]
[[toolchain]]
name = "lab"
default = true
image = "http://images.lab.test/lab/debian:12"
gcc = "11"
python = "3.11"
setup = [
  "echo 'deb [trusted=yes] http://files.lab.test/apt ./' > /etc/apt/sources.list",
  "apt-get update",
  "apt-get install marker",
]
"""


@pytest.mark.slow
def test_the_sample_builds_in_an_image_and_again_with_every_server_gone(make_farm, web_server, lab_proxy, registry,
                                                                        fetched, tmp_path):
    digest = push_image(fetched("gcc11-root") / "root.tar", registry, tmp_path)
    publish_debian_package(web_server, tmp_path / "package")
    archive = tar_of({"BUILD": 'exports_files(["extra.py"])', "extra.py": "origin = 'an archive'"})
    publish(web_server, "extra.tar.gz", archive)
    lab_proxy.ports = {"images.lab.test": registry.port, "files.lab.test": web_server.server_port}
    farm = farm_for_bazel(make_farm, "6.5.0", IMAGE_TOOLCHAIN)
    farm.append("WORKSPACE", 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
                f'http_archive(name = "extra", url = "http://files.lab.test/extra.tar.gz", '
                f'sha256 = "{sha256(archive)}")')
    farm.add_to_package('generate(name = "extra", srcs = ["@extra//:extra.py"], out = "extra.py", cmd = "cp $2 $1")',
                        ":extra")
    farm.append("tensorflow/python/pywrap_tensorflow.cc", "#include <marker.h>\n")
    config = f'proxy = "{lab_proxy.url}"\n' + parts_with_bazel_6(fetched, tmp_path / "parts")
    first = farm.start_worker("alpha", config)

    built = farm.json("build", "--sample")
    library = native_library(built["path"])
    assert b"GCC: (Debian 11." in library and b"GCC: (Debian 12." not in library and b"from apt" in library
    assert install_and_run(tmp_path, built["pip_command"], "import minitf.extra as e; print(e.origin)") == "an archive"
    assert layers_of(farm)["root"]["origin"] == f"http://images.lab.test/lab/debian:12@{digest}"

    first.stop()
    registry.terminate()
    for server in (web_server, lab_proxy):
        server.shutdown()
        server.server_close()
    farm.start_worker("beta")
    again = farm.json("build", "--sample", "--force")
    assert native_library(again["path"]) == library
    assert action_counts(again["job"])[1] == 0


def test_a_download_that_fails_its_checksum_is_never_used(farm, web_server):
    farm.configure_with("echo configure ran; exit 1")
    for path in ("4.2.1/bazel-4.2.1-linux-x86_64", "4.1.0/bazel-4.1.0-linux-x86_64"):
        publish(web_server, path, b"\x7fELF, but not Bazel")
    publish(web_server, path + ".sha256", f"{sha256(b'Bazel')}  bazel\n".encode())
    farm.start_worker("alpha", mirror(BAZEL_RELEASES, f"http://{web_server.address}"), PATH="/usr/bin:/bin")

    causes = {"4.2.1": "checksum-mismatch", "4.1": "checksum-mismatch", "4.0": "toolchain-unavailable"}
    for version, cause in causes.items():
        job = farm.finish(farm.submit("--bazel", version))
        assert (job["diagnosis"]["cause"], len(job["attempts"])) == (cause, 1)
        assert f"Bazel {version}" in job["diagnosis"]["summary"] and "configure ran" not in farm.log(job["id"])
    assert layers_of(farm) == {}


def test_cuda_is_put_together_from_a_manifest_or_by_an_installer(make_farm, web_server):
    manifest = {}
    for component, files in {"cuda_nvcc": {"bin/nvcc": nvcc("12.6"), "include/nvcc.h": "compiler"},
                             "cuda_cudart": {"include/cuda.h": "runtime", "lib/stubs/libcuda.so": ""},
                             "nsight_systems": {"include/unwanted.h": "a profiler"}}.items():
        data = tar_of({f"{component}-archive/{name}": text for name, text in files.items()}, "w:xz")
        publish(web_server, f"redist/{component}/it.tar.xz", data)
        manifest[component] = {"linux-x86_64": {"relative_path": f"{component}/it.tar.xz", "sha256": sha256(data)}}
    installer = ('#!/bin/sh\nfor word; do case $word in --toolkitpath=*) to=${word#*=};; esac; done\n'
                 '[ -n "$to" ] && mkdir -p $to/bin $to/include $to/lib64 && echo "$*" > $to/include/cuda.h &&\n'
                 f'cat > $to/bin/nvcc <<"END" && chmod +x $to/bin/nvcc\n{nvcc("12.4")}END\n').encode()
    farm = make_farm(catalog=SAMPLE_CATALOG + f"""
        [[layer]]
        part = "cuda"
        version = "12.6.3"
        url = "{publish(web_server, 'redist/redistrib.json', json.dumps(manifest).encode())}"
        [[layer]]
        part = "cuda"
        version = "12.4.1"
        url = "{publish(web_server, 'cuda.run', installer)}"
        sha256 = "{sha256(installer)}"
        """)
    farm.configure_with('ls "$CUDA_TOOLKIT_PATH"/lib64/*; ' + SHOW_PARTS)
    farm.start_worker("alpha")

    log = farm.log(farm.submit("--cuda", "12.6", "--caps", "7.5"), "--follow")
    assert "libcuda.so\n/wheelfarm/parts/cuda/include/cuda.h:runtime\n/wheelfarm/parts/cuda/include/nvcc.h:comp" in log
    assert "nsight" not in log
    log = farm.log(farm.submit("--cuda", "12.4", "--caps", "7.5"), "--follow")
    assert "cuda.h:--silent --override --toolkit " in log


@pytest.mark.slow
def test_what_has_no_origin_is_refused_until_an_administrator_supplies_it(farm, cuda_version, tmp_path):
    request = ["--sample", "--cuda", cuda_version, "--caps", "7.5", "--nccl", "2.2"]
    assert "to be supplied: put it in a worker's parts folder as nccl-2.2" in farm.cli("plan", *request).stdout
    farm.configure_with(SHOW_PARTS)
    parts = tmp_path / "the lab's parts"
    parts.mkdir()
    supplier = farm.start_worker("alpha", f'parts = "{parts}"')
    assert "parts folder as nccl-2.2" in one_line(farm.cli("submit", *request, expect=3))

    def supply(patch):
        def keys():
            return [entry["key"] for entry in farm.json("workers")["workers"][0]["folder"]]

        before = keys()
        for old in parts.iterdir():
            old.unlink()
        (tmp_path / "download").write_bytes(tar_of({"nccl/include/nccl.h": nccl_header(2, patch)}, "w:xz"))
        (tmp_path / "download").rename(parts / f"nccl_2.2.{patch}-1+cuda{cuda_version}_x86_64.txz")
        wait_until(lambda: keys() not in ([], before), "the worker to notice")
        return farm.finish(farm.submit(*request[1:]))

    first, second = supply(12), supply(13)
    assert "NCCL_PATCH 12" in first["failure"] and "NCCL_PATCH 13" in second["failure"]
    assert last_attempt(first)["toolchain_fingerprint"] != last_attempt(second)["toolchain_fingerprint"]

    supplier.stop()
    farm.start_worker("bare")
    assert "NCCL_PATCH 13" in farm.finish(farm.submit(*request[1:]))["failure"]


@pytest.mark.slow
def test_a_part_that_is_not_what_its_name_says_is_found_out(farm, tmp_path):
    parts = tmp_path / "parts"
    (parts / "python-3.9").mkdir(parents=True)
    installer = io.BytesIO(b"#!/bin/bash\nexit 1\n")
    with zipfile.ZipFile(installer, "a") as archive:
        archive.writestr("bazel-real", "#!/bin/sh\necho bazel 2.0.0\n")
    (parts / "bazel-5.3.0-installer-linux-x86_64.sh").write_bytes(installer.getvalue())
    farm.start_worker("alpha", f'parts = "{parts}"')
    assert "Bazel 2.0.0 instead of 5.3.0" in farm.finish(farm.submit("--bazel", "5.3.0"))["failure"]
    assert "python-3.9 in a worker's parts folder: there is no bin/python in it" in farm.finish(
        farm.submit("--python", "3.9"))["failure"]


def test_conda_forge_is_tried_where_micromamba_is_present(farm, web_server, cuda_version):
    if not shutil.which("micromamba", path="/usr/local/bin:/usr/bin"):
        skip_or_fail("micromamba")
    record = {"name": "nccl", "version": "2.21.5", "build": "0", "build_number": 0, "depends": []}
    packages = {}
    for package, files in ((record, {"include/nccl.h": nccl_header(21, 5) + "// in /placeholder\n"}),
                           ({**record, "name": "cuda-version", "version": cuda_version}, {})):
        paths = [{"_path": name, "path_type": "hardlink", "prefix_placeholder": "/placeholder", "file_mode": "text",
                  "size_in_bytes": len(text), "sha256": sha256(text.encode())} for name, text in files.items()]
        data = tar_of({**files, "info/index.json": json.dumps(package),
                       "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}, "w:bz2")
        name = "{name}-{version}-0.tar.bz2".format(**package)
        publish(web_server, f"channel/noarch/{name}", data)
        packages[name] = {**package, "subdir": "noarch", "sha256": sha256(data), "size": len(data)}
    publish(web_server, "channel/noarch/repodata.json", json.dumps({"packages": packages}).encode())
    farm.configure_with(SHOW_PARTS)
    config = mirror("conda-forge", f"http://{web_server.address}/channel")
    request = ["--cuda", cuda_version, "--caps", "7.5", "--nccl", "2.21"]

    farm.start_worker("without", config, PATH="/usr/bin:/bin")
    assert "install micromamba" in one_line(farm.cli("submit", "--sample", *request, expect=3))
    farm.start_worker("with", config)
    assert "// in /wheelfarm/parts/nccl" in farm.log(farm.submit(*request), "--follow")
    assert layers_of(farm)["nccl"]["origin"] == f"conda-forge's nccl=2.21 cuda-version={cuda_version}"


@pytest.mark.slow
def test_a_root_from_a_folder_is_set_up_in_a_copy(make_farm, fetched, tmp_path):
    (tmp_path / "parts/bookworm").mkdir(parents=True)
    run(["tar", "-xf", fetched("gcc11-root") / "root.tar", "-C", tmp_path / "parts/bookworm"])
    toolchain = '[[toolchain]]\nname = "{}"\nfolder = "bookworm"\ngcc = "{}"\npython = "3.11"\nsetup = "{}"\n'
    farm = farm_for_bazel(make_farm, "6.5.0", toolchain.format("good", 11, "echo gcc {gcc} > /opt/note") +
                          toolchain.format("broken", 11, "no-such-command") + toolchain.format("wrong", 9, "true"))
    farm.configure_with("cat /opt/note; exit 1")
    farm.start_worker("alpha", parts_with_bazel_6(fetched, tmp_path / "parts") + "download_toolchains = false")

    for name, says in (("good", "with 1: gcc 11"), ("broken", "no-such-command: not found"), ("wrong", "no gcc")):
        assert says in farm.finish(farm.submit("--toolchain", name))["failure"]
    assert not (tmp_path / "parts/bookworm/opt/note").exists()


def test_the_fingerprint_follows_the_contents_of_what_a_build_uses_and_nothing_else(farm, tmp_path):
    tools = tmp_path / "tools"
    (tools / "bin").mkdir(parents=True)
    (tools / "include").mkdir()
    files = {"bin/gcc": f'#!/bin/sh\nexec /usr/bin/gcc -isystem {tools}/include "$@"\n', "include/lab.h": "int a;\n",
             "bin/clang": '#!/bin/sh\nexec /usr/bin/clang "$@"\n', "readme": "a\n"}

    def fingerprint_after(name, text):
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
        return last_attempt(farm.finish(farm.submit()))["toolchain_fingerprint"]

    for name, text in files.items():
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    farm.configure_with("exit 1")
    farm.start_worker("alpha", f'[[toolchain]]\nname = "host"\ngcc = "{tools}/bin/gcc"\nclang = "{tools}/bin/clang"')
    first = fingerprint_after("readme", "b\n")
    assert fingerprint_after("bin/clang", files["bin/clang"] + "# unused by this build\n") == first
    assert fingerprint_after("include/lab.h", "int b;\n") != first
    assert fingerprint_after("include/lab.h", files["include/lab.h"]) == first
    assert fingerprint_after("bin/gcc", files["bin/gcc"].replace('"$@"', '"$@" -O1')) != first


def join_bare_worker(farm, origins, **more):
    """Adds a worker that has no toolchain, says that it can get them from `origins`, and never starts a job."""
    worker = FakeWorker(farm, "bare")
    worker.description.update(toolchains=[], origins=origins, **more,
                              machine={"cores": 64, "memory_mb": 10 ** 6, "free_disk_mb": 10 ** 7,
                                       "cpu_features": ["sse3"]})
    worker.sync()


def verdict_everywhere(farm, **fields):
    """Returns the plan, after checking that a dry run, the dashboard and a submission agree with it."""
    words = [word for name, value in fields.items() if value for word in (f"--{name}", value)]
    plan = json.loads(http(f"{farm.url}/api/v1/plan?{urllib.parse.urlencode(fields)}")[1])
    status = 3 if plan["verdict"] == "refuse" else 0
    assert farm.json("plan", *words, expect=status) == farm.json("submit", "--dry-run", *words, expect=status) == plan
    page = http(f"{farm.url}/request?{urllib.parse.urlencode(fields)}")[1].decode()
    assert re.search(r'data-state="(accept|warn|refuse)"', page)[1] == plan["verdict"]
    if status:
        assert one_line(farm.cli("submit", *words, expect=3)).endswith(f"that works: {plan['nearest_flags']}\n")
    job = farm.json("submit", *(shlex.split(plan["nearest_flags"]) if status else words))["job"]
    waiting = farm.job(job["id"])
    assert not waiting["blocked"], waiting["waiting_reason"]
    assert status or job["needs"]["supply"] == plan["needs"]["supply"]
    return plan


def test_every_way_of_asking_gives_the_same_verdict_and_what_is_accepted_can_start(farm):
    join_bare_worker(farm, ["download", "image", "conda"])
    pick = random.Random(14).choice
    pythons = {"1.8": ["3.3", "3.6"], "1.15": ["3.7"], "2.8": ["3.7", "3.10"], "2.12": ["3.11"], "2.15": ["3.10"],
               "2.19": ["3.8", "3.12"], "2.20": ["3.13"]}
    plans = [verdict_everywhere(farm, tf=tf, python=pick(pythons[tf]), caps=pick(["", "GTX 1080", "T4", "RTX 5090"]),
                                glibc=pick(["", "2.12", "2.17", "2.28", "2.35"])) for tf in list(pythons) * 2]
    assert {plan["verdict"] == "refuse" for plan in plans} == {True, False}


def test_the_farms_plan_knows_its_workers_parts_folders_and_their_lack_of_micromamba(farm):
    python = {"key": "k", "part": "python", "version": "3.3.7", "origins": [{"folder": "python-3.3.7"}]}
    join_bare_worker(farm, ["download", "image"], folder=[python])
    assert verdict_everywhere(farm, tf="1.8", python="3.3")["verdict"] == "accept"
    assert verdict_everywhere(farm, tf="2.19")["needs"]["supply"]["root"]["name"] == "tensorflow-2.19"


@pytest.mark.slow
@pytest.mark.parametrize("compiler, mark", [("clang-20", "clang version 20."), ("gcc-13", "conda-forge gcc 13.")])
def test_a_wheel_from_a_compiler_layer_needs_only_the_roots_libraries(farm, fetched, tmp_path, compiler, mark):
    # With gcc 13's own libstdc++, <iostream> alone would need a newer one than Debian 12 has.
    farm.append("tensorflow/python/pywrap_tensorflow.cc", "#include <iostream>\n")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / compiler).symlink_to(fetched(compiler))
    farm.start_worker("alpha", f'parts = "{tmp_path}/parts"')
    built = farm.json("build", "--sample", "--compiler", compiler)
    (tmp_path / "library.so").write_bytes(native_library(built["path"]))

    def versions(path):
        return set(re.findall(r"Name: ((?:GLIBCXX|CXXABI)_\S+)", run(["readelf", "-V", path]).stdout))

    assert versions(tmp_path / "library.so") <= versions("/usr/lib/x86_64-linux-gnu/libstdc++.so.6")
    said = run(["readelf", "-d", "-p", ".comment", tmp_path / "library.so"]).stdout
    assert mark in said and "libstdc++.so.6" in said and "/wheelfarm" not in said
