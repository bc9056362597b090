"""Makes the farm's gRPC calls straight from the proto files, as a client and as a fake worker."""

import functools
import hashlib
import io
import secrets
import tempfile
import zipfile

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness import TIMEOUT_SECONDS, ROOT, run, wait_until


@functools.cache
def methods():
    """Maps each name, such as "Farm/Submit", to the method's descriptor, request class and response class."""
    with tempfile.NamedTemporaryFile() as output:
        run(["protoc", f"-I{ROOT}/proto", "--include_imports", f"-o{output.name}",
             *sorted(ROOT.glob("proto/wheelfarm/v1/*.proto"))])
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    factory = message_factory.MessageFactory(pool)
    return {f"{service.name}/{method.name}":
            (method, *(factory.GetPrototype(pool.FindMessageTypeByName(name[1:]))
                       for name in (method.input_type, method.output_type)))
            for file in files for service in file.service for method in service.method}


class Client:
    def __init__(self, address, token=None, key=None):
        options = {"grpc.use_local_subchannel_pool": 1, "grpc.max_reconnect_backoff_ms": 200,
                   "grpc.initial_reconnect_backoff_ms": 100, "grpc.max_receive_message_length": -1,
                   "grpc.min_reconnect_backoff_ms": 5000}  # Despite its name, this is the time to connect.
        self.channel = grpc.insecure_channel(address, options.items())
        self.metadata = [pair for pair in [("authorization", token and f"Bearer {token}"), ("worker-key", key)]
                         if pair[1]]

    def start(self, name, /, pieces=None, **fields):
        """Returns an iterator for a stream, and otherwise a future. `pieces` has the fields of each message sent."""
        method, request, response = methods()[name]
        kind = {(0, 0): "unary_unary", (0, 1): "unary_stream", (1, 0): "stream_unary"}
        stub = getattr(self.channel, kind[method.client_streaming, method.server_streaming])(
            f"/wheelfarm.v1.{name}", request.SerializeToString, response.FromString)
        argument = (request(**piece) for piece in pieces or []) if method.client_streaming else request(**fields)
        invoke = stub if method.server_streaming else stub.future
        return invoke(argument, metadata=self.metadata, timeout=TIMEOUT_SECONDS)

    def call(self, name, /, pieces=None, **fields):
        started = self.start(name, pieces, **fields)
        return list(started) if methods()[name][0].server_streaming else started.result()

    def outcome(self, name, /, pieces=None, **fields):
        """Makes the call, and returns its status as text, such as "OK" or "NOT_FOUND: there is no job 7"."""
        try:
            self.call(name, pieces, **fields)
            return "OK"
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"


class FakeWorker(Client):
    """A worker that builds nothing. It has the toolchain "fake", and says that it can get others from `origins`."""

    def __init__(self, farm, name, token=None, origins=()):
        super().__init__(farm.grpc, token or (farm.state / "worker.token").read_text().strip(), secrets.token_hex(16))
        toolchain = {"name": "fake", "python": "3.9.2", "bazel": "4.2.3", "gcc": "12.2.0", "glibc": "2.31"}
        self.description = {"name": name, "toolchains": [toolchain], "spec_edition": 1, "origins": origins,
                            "machine": {"cores": 1, "memory_mb": 9999, "free_disk_mb": 9999}}

    def sync(self, wait=False):
        """Sends a heartbeat, and returns the first assignment, or None if there is none."""
        response = self.call("Workers/Sync", worker=self.description, run_id="run", wait=wait)
        return response.assignments[0] if response.assignments else None

    def keep_wheel(self, assignment):
        spec = assignment.spec
        version = f"{spec.version}+{assignment.variant}"
        info = f"{spec.package}-{version}.dist-info"
        build = f"Build: {assignment.build_number}\n" if assignment.build_number > 1 else ""
        python = "cp" + spec.python.replace(".", "")
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, text in {"METADATA": f"Metadata-Version: 2.1\nName: {spec.package}\nVersion: {version}\n",
                               "WHEEL": f"Wheel-Version: 1.0\n{build}Tag: {python}-{python}-linux_x86_64\n",
                               "RECORD": assignment.attempt_id}.items():
                archive.writestr(zipfile.ZipInfo(f"{info}/{name}"), text)
        sha256 = hashlib.sha256(wheel.getvalue()).hexdigest()
        self.call("Workers/UploadWheel", [{"sha256": sha256, "data": wheel.getvalue()}])
        self.call("Workers/KeepWheel", attempt_id=assignment.attempt_id, sha256=sha256)

    def succeed(self, assignment, **more):
        self.call("Workers/AppendLog", attempt_id=assignment.attempt_id, data=assignment.attempt_id.encode())
        if not assignment.HasField("kept_wheel"):
            self.keep_wheel(assignment)
        spec = assignment.spec
        wanted = {"model": spec.recipe.keras, "libraries": spec.cuda_runtime.libraries, "emulation": True,
                  "gpu": spec.cuda}
        names = ["contents", "install", "import", "matmul", *filter(wanted.get, wanted)]
        checks = [{"name": name, "result": "PASSED"} for name in names]
        self.call("Workers/FinishAttempt", attempt_id=assignment.attempt_id, state="SUCCEEDED",
                  report={"checks": checks}, **more)


def build_with(worker, client, request, **more):
    """Submits a job, lets the fake worker finish it, and returns the published wheel."""
    job_id = client.call("Farm/Submit", request=request, **more).job.id
    worker.succeed(wait_until(worker.sync, "the job"), requirements={"platform": "linux-x86_64", "python": "3.9"})
    return client.call("Farm/GetJob", job_id=job_id).wheel


ALL_ORIGINS = ["download", "conda", "image"]
FAKE_RELEASE = {"sample": True, "python": "3.9", "toolchain": "fake"}


def fake_request(number):
    return {"sample": True, "python": "3.9", "toolchain": "fake", "bazel_flag": [f"--define=n={number}"]}
