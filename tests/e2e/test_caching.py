"""The shared cache, as builds and people use it."""

import re
import shutil
import socket
import socketserver
import threading

import pytest
from harness import (action_counts, clean_environment, free_port, http, install_and_run, one_line, run, serving,
                     wait_until)
from wheels import native_library

COMPUTE = "import minitf as tf; print(tf.matmul(tf.constant([[2., 3.]]), tf.constant([[4.], [5.]])).numpy().tolist())"
PRODUCT = "[[23.0]]"
# Bazel gives a link its arguments in a file that is named after the output.
LOGGING_COMPILER = """#!/bin/sh
for word; do
  case $word in bazel-out/*.o | @bazel-out/*.params) echo "made ${word%-?.params} at $(date +%s%N)" >&2 ;; esac
done
exec /usr/bin/gcc "$@"
"""
# This action is in no cache, and runs after the kernels' compiles and before the link.
GATE = """
filegroup(name = "objects", srcs = ["//tensorflow/core:kernels"], output_group = "compilation_outputs")
generate(name = "gate", srcs = [":objects"], out = "gate.h",
         cmd = "touch /out/waiting; until [ -e /out/go ]; do sleep 0.1; done; touch $1")
generate(name = "gated", srcs = [":gate"], out = "gated.c", cmd = ":>$1")
"""


def test_a_patched_job_reads_the_shared_cache_and_cannot_alter_it(farm, fast_venv):
    # Bazel's key for this action does not cover the file that it reads.
    farm.add_to_package('generate(name = "note", out = "note.py", cmd = "cat /build/src/undeclared > $1")', ":note")
    farm.append("undeclared", "print('clean')\n")
    (farm.home / "poison.diff").write_text("--- a/undeclared\n+++ b/undeclared\n@@ -1 +1 @@\n-print('clean')\n"
                                           "+print('poisoned')\n")
    farm.start_worker("alpha", fast_venv)
    patched = farm.json("build", "--sample", "--patch", "poison.diff")
    clean = farm.json("build", "--sample")
    assert action_counts(clean["job"])[0] == 0
    for built, note in ((patched, "poisoned"), (clean, "clean")):
        assert install_and_run(farm.home, built["pip_command"], "import minitf.note") == note
    assert action_counts(farm.json("build", "--sample", "--bazel-flag=--define=A=1")["job"])[0] > 30


def test_an_edit_of_a_local_tree_reuses_that_users_results_and_nobody_elses(make_farm, fast_venv):
    farm = make_farm(config='patchers = ["*"]')

    def counts_after_an_edit(user):
        farm.append("tensorflow/core/kernels/matmul_cpu.cc", "// One more comment.\n")
        return action_counts(farm.json("build", "--sample", "--source", farm.tree, **user)["job"])

    farm.start_worker("alpha", fast_venv)
    first, second = farm.user("first"), farm.user("second")
    cached, all_actions = counts_after_an_edit(first)
    assert cached == 0
    assert counts_after_an_edit(first) == (all_actions - 1, 1)
    assert counts_after_an_edit(second) == (0, all_actions)


@pytest.mark.slow
def test_another_compiler_gets_nothing_from_the_cache_even_at_the_same_path(farm, tmp_path):
    compiler = tmp_path / "tools/bin/gcc"
    compiler.parent.mkdir(parents=True)
    compiler.write_text('#!/bin/sh\nexec /usr/bin/gcc "$@"\n')
    compiler.chmod(0o755)
    farm.start_worker("alpha", f'[[toolchain]]\nname = "host"\ngcc = "{compiler}"')
    before = farm.json("build", "--sample")

    compiler.write_text('#!/bin/sh\nexec /usr/bin/gcc "$@" -O1\n')
    after = farm.json("build", "--sample", "--force")
    assert action_counts(after["job"])[0] == 0
    assert native_library(after["path"]) != native_library(before["path"])


def compiles_run_by(farm, earlier, *request):
    """Builds, and returns what was really compiled or linked. A cached action only repeats its `earlier` line."""
    log = farm.log(farm.json("build", "--sample", *request)["job"]["id"])
    new = set(re.findall(r"^made (\S+) at (\d+)", log, re.MULTILINE)) - earlier
    earlier |= new
    return {output.split("/")[-1] for output, _ in new}


@pytest.mark.slow
def test_a_variant_rebuilds_only_what_it_changes(farm, fetched, cuda_version, avx2_and_fma, tmp_path):
    compiler = tmp_path / "tools/bin/gcc"
    compiler.parent.mkdir(parents=True)
    compiler.write_text(LOGGING_COMPILER)
    compiler.chmod(0o755)
    farm.start_worker("alpha", f'[[toolchain]]\nname = "new"\nbazel = "{fetched("bazel-6.5.0")}/bin/bazel"\n'
                               f'gcc = "{compiler}"')
    earlier = set()
    request = ["--tf", "2.18", "--cuda", cuda_version]
    everything = compiles_run_by(farm, earlier, *request, "--caps", "7.5")
    tools, gpu, link = {"op_gen.o", "op_gen"}, {"matmul_gpu.cu.pic.o"}, {"_pywrap_tensorflow_internal.so"}
    assert everything > tools | gpu | link

    assert compiles_run_by(farm, earlier, *request, "--caps", "8.6") == gpu | link
    assert compiles_run_by(farm, earlier, *request, "--caps", "7.5", "--isa", "avx2,fma") == everything - tools - gpu


@pytest.mark.slow
def test_purge_removes_what_one_job_wrote(farm):
    farm.start_worker("alpha")
    total = sum(action_counts(farm.json("build", "--sample")["job"]))
    _, own = action_counts(farm.json("build", "--sample", "--isa", "sse3")["job"])
    assert 0 < own < total
    assert farm.json("admin", "purge", "2")["cached_results"] == str(own)
    assert action_counts(farm.json("build", "--sample", "--isa", "sse3", "--force")["job"]) == (total - own, own)
    assert "no job 9" in one_line(farm.cli("admin", "purge", "9", expect=2))


@pytest.mark.slow
def test_a_persons_own_bazel_uses_a_namespace_with_a_token(farm):
    lines = farm.cli("admin", "token", "--cache", "laptop").stdout
    (farm.home / ".bazelrc").write_text(lines)
    farm.coordinator.stop()
    farm.start_coordinator()
    environment = clean_environment(farm.home)
    run(["./configure"], cwd=farm.tree, env=environment)
    for base, summary in (("first", "local"), ("second", "remote cache hit")):
        result = run(["bazel", "--batch", f"--output_base={farm.home / base}", "build", "//tensorflow/python:package"],
                     cwd=farm.tree, env=environment)
        assert summary in next(line for line in result.stderr.splitlines() if " processes: " in line)


def test_a_persons_token_opens_only_their_namespace_until_it_is_replaced(farm):
    made = farm.json("admin", "token", "--cache", "laptop")
    entry = "/ac/" + "0" * 64
    assert http(made["url"] + entry, token=made["token"])[0] == 404
    assert http(f"http://{farm.http}/cache/{'a' * 32}{entry}", "PUT", b"x", made["token"])[0] == 403
    farm.cli("cancel", "1", expect=4, WHEELFARM_TOKEN=made["token"])
    farm.cli("admin", "token", "--cache", "laptop")
    assert http(made["url"] + entry, token=made["token"])[0] == 401
    assert "cannot name" in one_line(farm.cli("admin", "token", "--cache", "../a", expect=2))


@pytest.fixture
def webdav(tmp_path):
    port = free_port()
    root = tmp_path / "webdav"
    root.mkdir()
    (root / "logins").write_text("farm:{PLAIN}secret\n")
    (root / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {root}/pid; events {{}}
        http {{
          access_log off; client_body_temp_path {root}/incoming; client_max_body_size 0;
          proxy_temp_path {root}/t; fastcgi_temp_path {root}/t; uwsgi_temp_path {root}/t; scgi_temp_path {root}/t;
          server {{
            listen 127.0.0.1:{port}; root {root}; dav_methods PUT; create_full_put_path on;
            auth_basic cache; auth_basic_user_file {root}/logins;
          }}
        }}""")
    with serving(["/usr/sbin/nginx", "-e", "stderr", "-c", root / "nginx.conf"], port) as server:
        server.port, server.files = port, root / "bazel"
        yield server


def farm_with_cache_at(make_farm, port):
    return make_farm(config=f'external_cache = "http://127.0.0.1:{port}/bazel/"\nexternal_cache_login = "farm:secret"')


@pytest.mark.slow
def test_nginx_can_stand_in_for_the_cache_even_with_damaged_files(make_farm, webdav):
    farm = farm_with_cache_at(make_farm, webdav.port)
    farm.start_worker("alpha")
    farm.cli("build", "--sample", "--bazel-flag=--define=A=1")
    built = farm.json("build", "--sample")
    cached, total = action_counts(built["job"])
    assert cached == 0, "a job with a raw flag wrote where a clean one reads"
    assert action_counts(farm.json("build", "--sample", "--force")["job"]) == (total, 0)

    for file in (webdav.files / "cas").iterdir():
        file.write_bytes(file.read_bytes()[::-1])
    assert native_library(farm.json("build", "--sample", "--force")["path"]) == native_library(built["path"])
    assert "secret" not in farm.log("4")


class FailingLink(socketserver.ThreadingTCPServer):
    """Passes connections on to `port` until `after` requests have gone by, and is then silent or gone."""
    daemon_threads = True

    def __init__(self, port, after, fault):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.left, self.fault = port, after, fault

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=self.forward, args=(server, client), daemon=True).start()
            self.forward(client, server)

    def forward(self, source, sink):
        try:
            while data := source.recv(1 << 16):
                self.left -= data.startswith((b"GET /", b"PUT /"))
                if self.left > 0:
                    sink.sendall(data)
                elif self.fault == "unreachable":
                    self.socket.shutdown(socket.SHUT_RDWR)
                    return
        except OSError:
            pass


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["silent", "unreachable"])
def test_a_cache_that_fails_in_mid_build_costs_no_wheel(make_farm, webdav, tmp_path, fault):
    with FailingLink(webdav.port, 30, fault) as link:
        threading.Thread(target=link.serve_forever, daemon=True).start()
        farm = farm_with_cache_at(make_farm, link.server_address[1])
        farm.start_worker("alpha", "silence_seconds = 55")
        built = farm.json("build", "--sample")
        link.shutdown()
    assert link.left <= 0 and "did not always answer" in farm.log("1")
    assert install_and_run(tmp_path, built["pip_command"], COMPUTE) == PRODUCT


@pytest.mark.slow
def test_a_cache_that_is_emptied_in_mid_build_costs_no_wheel(farm):
    farm.start_worker("alpha")
    farm.cli("build", "--sample")
    farm.append("tensorflow/python/BUILD", GATE)
    farm.edit("tensorflow/python/BUILD", '["pywrap_tensorflow.cc"]', '["pywrap_tensorflow.cc", ":gated"]')
    job_id = farm.submit()
    output = farm.directory / f"alpha/attempts/job-{job_id}.1/build/out"
    wait_until((output / "waiting").exists, "the build to be half done")
    shutil.rmtree(farm.state / "cache")
    (output / "go").touch()

    assert action_counts(farm.finish(job_id))[0] > 20
    assert farm.job(job_id)["state"] == "SUCCEEDED"
    assert native_library(farm.json("build", "--sample", "--force")["path"]) == native_library(
        farm.json("get", farm.job(job_id)["wheel"]["id"])["path"])


@pytest.mark.slow
def test_a_full_cache_keeps_its_limit_and_costs_no_wheel(make_farm, tmp_path):
    farm = make_farm(config="cache_mb = 1")
    farm.add_to_package('[generate(name = n, out = n + ".txt", cmd = "head -c 400K /dev/urandom > $1") '
                        'for n in ["a", "b", "c"]]', ":a", ":b", ":c")
    farm.start_worker("alpha")
    assert install_and_run(tmp_path, farm.json("build", "--sample")["pip_command"], COMPUTE) == PRODUCT
    assert "the shared cache is full" in farm.log("1")
    assert int(run(["du", "-sk", farm.state / "cache"]).stdout.split()[0]) <= 1024
