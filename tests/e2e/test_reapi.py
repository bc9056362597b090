"""The Remote Execution API, as a client that has only its specification sees it, with a real helper behind it."""

import contextlib

import pytest
from google.protobuf import descriptor_pb2

from harness import ROOT, Farm, http, processes_in_sandboxes, run, wait_until
from helping import start_leads
from reapi import API, ReapiClient, blob_name, definitions, digest

LARGE = bytes(range(256)) * 20_000
# These are ours in name only.
OTHER_NAMES = {"Packed": "google.protobuf.Any", "Status": "google.rpc.Status", "Empty": "google.protobuf.Empty",
               "Operation": "google.longrunning.Operation", "OperationRequest": "WaitExecutionRequest"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, fetched):
    """Returns a farm with one helper, and the clients of a release's build and of a build with a user's flag."""
    with contextlib.closing(Farm(tmp_path_factory.mktemp("farm"), "lease_seconds = 3600")) as farm:
        farm.start_worker("helper", "cores = 2\nmemory_mb = 1600")
        leads = start_leads(farm, fetched("buildstream"), ["helper"], [], ["--bazel-flag=--define=own=1"])
        yield farm, *(lead.reapi for lead in leads)


@pytest.fixture
def laptop(shared, fetched):
    return ReapiClient(fetched("buildstream"), shared[0].grpc, shared[0].make_token("laptop", "cache"))


def test_each_field_has_the_number_and_type_that_the_specification_gives_it(fetched, tmp_path):
    pool, _ = definitions(fetched("buildstream"))
    run(["protoc", f"-I{ROOT}/proto", f"-o{tmp_path}/ours", ROOT / "proto/bazel/remote_execution.proto"])
    [file] = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "ours").read_bytes()).file
    types = descriptor_pb2.FieldDescriptorProto
    same_on_the_wire = {types.TYPE_STRING: types.TYPE_BYTES, types.TYPE_MESSAGE: types.TYPE_BYTES,
                        types.TYPE_ENUM: types.TYPE_INT32}

    def compare(ours, theirs):
        for field in ours.field:
            if field.name == "legacy_contents":  # The specification has retired this number.
                continue
            other = theirs.fields_by_name[field.name]
            assert (field.number, field.label, same_on_the_wire.get(field.type, field.type)) == (
                other.number, other.label, same_on_the_wire.get(other.type, other.type)), (ours.name, field.name)
            for nested in ours.nested_type:
                if field.type_name.endswith(f".{nested.name}"):
                    compare(nested, other.message_type)

    for message in file.message_type:
        name = OTHER_NAMES.get(message.name, message.name)
        if name == "PreconditionFailure":  # BuildStream lacks it, and real Bazel's retry tests it.
            continue
        package = "google.bytestream" if name.startswith(("Read", "Write", "Query")) else API
        compare(message, pool.FindMessageTypeByName(name if "." in name else f"{package}.{name}"))


def test_blobs_and_results_are_those_of_the_http_cache(shared, laptop):
    farm, build, _ = shared
    capabilities = laptop.call("GetCapabilities", instance_name="own-laptop")
    assert (capabilities.low_api_version.major, capabilities.low_api_version.minor) == (2, 0)
    assert not capabilities.execution_capabilities.exec_enabled
    assert build.call("GetCapabilities").execution_capabilities.exec_enabled

    name, half = f"own-laptop/uploads/id/{blob_name(LARGE)}", len(LARGE) // 2
    assert not laptop.call("QueryWriteStatus", resource_name=name).complete
    pieces = [{"resource_name": name, "data": LARGE[:half]},
              {"write_offset": half, "data": LARGE[half:], "finish_write": True}]
    assert laptop.call("Write", pieces).committed_size == len(LARGE)
    assert laptop.call("QueryWriteStatus", resource_name=name).complete
    read = laptop.call("Read", resource_name=blob_name(LARGE), read_offset=7, read_limit=600_000)
    assert b"".join(piece.data for piece in read) == LARGE[7:600_007]
    asked = [digest(data) for data in (b"", LARGE, b"absent")] + [{**digest(LARGE), "size_bytes": 5}]
    missing = laptop.call("FindMissingBlobs", blob_digests=asked).missing_blob_digests
    assert [each.size_bytes for each in missing] == [6, 5]
    batch = laptop.call("BatchReadBlobs", digests=[laptop.put(b"small"), digest(b"absent")]).responses
    assert [(each.data, each.status.code) for each in batch] == [(b"small", 0), (b"", 5)]

    # The farm's own messages have no symbolic links among the outputs, and must still store them.
    result = {"output_files": [{"path": "a", "digest": digest(b"later")}],
              "output_symlinks": [{"path": "b", "target": "a"}]}
    stored = laptop.call("UpdateActionResult", action_digest=digest(b"action"), action_result=result)
    assert laptop.code("GetActionResult", action_digest=digest(b"action")) == "NOT_FOUND"
    cache, token = f"{farm.url}/cache/own-laptop", laptop.metadata[0][1].split()[1]
    assert http(f"{cache}/cas/{digest(b'later')['hash']}", "PUT", b"later", token)[0] == 200
    assert laptop.call("GetActionResult", action_digest=digest(b"action")) == stored
    assert type(stored).FromString(http(f"{cache}/ac/{digest(b'action')['hash']}", token=token)[1]) == stored
    assert stored.output_symlinks[0].target == "a"
    assert build.code("GetActionResult", action_digest=digest(b"action")) == "NOT_FOUND"

    directory = laptop.message("Directory")
    leaves = [laptop.put(directory(symlinks=[{"name": name, "target": "x"}])) for name in "abc"]
    root = laptop.put(directory(directories=[{"name": str(n), "digest": leaf} for n, leaf in enumerate(leaves * 2)]))
    pages = laptop.call("GetTree", root_digest=root, page_size=3)
    assert [len(page.directories) for page in pages] == [3, 1] and not pages[1].next_page_token
    assert laptop.call("GetTree", root_digest=root, page_token=pages[0].next_page_token) == pages[1:]


def test_a_bad_call_gets_the_error_of_the_specification(shared, laptop, fetched):
    farm, build, _ = shared
    upload = f"uploads/id/{blob_name(b'data')}"
    laptop.put(b"four")
    for expected, client, method, fields in [
        ("INVALID_ARGUMENT", laptop, "FindMissingBlobs", {"blob_digests": [{"hash": "../x", "size_bytes": 1}]}),
        ("INVALID_ARGUMENT", laptop, "GetActionResult", {}),
        ("INVALID_ARGUMENT", laptop, "BatchReadBlobs", {"digests": [digest(LARGE)]}),
        ("INVALID_ARGUMENT", laptop, "BatchUpdateBlobs", {"requests": [{"digest": digest(LARGE), "data": LARGE}]}),
        ("INVALID_ARGUMENT", laptop, "FindMissingBlobs", {"blob_digests": [{}] * 200_000}),
        ("INVALID_ARGUMENT", laptop, "Read", {"resource_name": "compressed-" + blob_name(b"four")}),
        ("OUT_OF_RANGE", laptop, "Read", {"resource_name": blob_name(b"four"), "read_offset": 5}),
        ("NOT_FOUND", laptop, "Read", {"resource_name": blob_name(b"data")}),
        ("NOT_FOUND", laptop, "GetTree", {"root_digest": digest(b"data")}),
        *[("INVALID_ARGUMENT", laptop, "Write", {"pieces": [{"resource_name": upload, "finish_write": True, **piece}]})
          for piece in ({"data": b"date"}, {"data": b"dat"}, {"data": b"data!"}, {"data": b"ata", "write_offset": 1},
                        {"data": b"data", "finish_write": False})],
        ("PERMISSION_DENIED", laptop, "GetCapabilities", {"instance_name": "own-other"}),
        ("PERMISSION_DENIED", laptop, "Execute", {"action_digest": laptop.action("true")}),
        ("INVALID_ARGUMENT", build, "Execute", {"action_digest": build.put(b"\xff not an action")}),
        ("NOT_FOUND", build, "WaitExecution", {"name": "operations/none"}),
    ]:
        assert client.code(method, **fields) == expected, (method, str(fields)[:200])
    assert laptop.code("Read", resource_name=blob_name(b"data")) == "NOT_FOUND"
    wrong = laptop.call("BatchUpdateBlobs", requests=[{"digest": digest(b"data"), "data": b"date"}])
    assert wrong.responses[0].status.code == 3
    for token, expected in ((None, "UNAUTHENTICATED"), ("wf_wrong", "UNAUTHENTICATED"),
                            (farm.make_token("reader", "reader"), "PERMISSION_DENIED")):
        assert ReapiClient(fetched("buildstream"), farm.grpc, token).code("GetCapabilities") == expected


def test_an_action_runs_on_a_helper_and_its_result_stays_in_its_builds_namespace(shared):
    _, release, own = shared
    directory = own.message("Directory")
    below = own.put(directory(files=[{"name": "tool", "digest": own.put(b"#!/bin/sh\ncat $1"), "is_executable": True}]))
    root = own.put(directory(files=[{"name": "in", "digest": own.put(b"text")}],
                             directories=[{"name": "bin", "digest": below}]))
    action = own.action("bin/tool in >a/b/out; head -c 3000000 /dev/zero >a/large; echo said; echo warned >&2; env >e",
                        root, ["a/b/out", "a/large", "e"])
    operations = own.call("Execute", action_digest=action)
    assert [own.stage(operation) for operation in operations] == ["QUEUED", "EXECUTING", "COMPLETED"]
    result = own.response(operations[-1]).result
    outputs = [own.get(file.digest) for file in result.output_files]
    assert outputs[:2] == [b"text", bytes(3_000_000)]
    assert sorted(outputs[2].split()) == [b"PATH=/usr/bin:/bin", b"PWD=/build/src"]
    assert (own.get(result.stdout_digest), own.get(result.stderr_digest)) == (b"said\n", b"warned\n")
    assert result.execution_metadata.worker == "helper"
    assert own.response(own.call("WaitExecution", name=operations[0].name)[-1]).result == result
    assert own.execute(action).cached_result and not own.execute(action, skip_cache_lookup=True).cached_result
    assert release.code("GetActionResult", action_digest=action) == "NOT_FOUND"
    assert release.code("WaitExecution", name=operations[0].name) == "NOT_FOUND"

    failing, uncached = own.action("exit 7"), own.action("true", do_not_cache=True)
    assert [own.execute(each).result.exit_code for each in (failing, uncached)] == [7, 0]
    assert [own.code("GetActionResult", action_digest=each) for each in (failing, uncached)] == ["NOT_FOUND"] * 2
    lost = own.put(directory(files=[{"name": "in", "digest": digest(b"never uploaded")}]))
    for action in (own.action("true", lost), digest(b"never uploaded")):
        status = own.execute(action).status
        assert status.code == 9 and blob_name(b"never uploaded").encode() in status.details[0].value


def test_an_action_is_confined_and_leaves_nothing_for_the_next(shared):
    farm, release, own = shared
    secret = farm.directory / "secret"
    secret.write_text("the worker's own")

    def printed(client, script):
        response = client.execute(client.action(script, do_not_cache=True))
        assert response.status.code == 0, response
        return client.get(response.result.stdout_digest).decode()

    printed(own, "sleep 987654 & echo mine | tee stray /tmp/stray /build/home/stray")
    assert not any("987654" in command for command in processes_in_sandboxes(farm.directory / "helper"))
    assert printed(own, "ls -A . /tmp | grep stray; tail -n +3 /proc/net/dev | cut -d: -f1").split() == ["lo"]
    assert printed(release, "cat /build/home/stray; ls /wheelfarm/input /wheelfarm/parts/source") == ""
    for script, output in ((f"ln -s {secret} out", "out"), (f"rmdir d; ln -s {secret.parent} d", "d/secret"),
                           ("true", "../../../../../../secret"), ("truncate -s 1T out", "out")):
        assert own.execute(own.action(script, outputs=[output])).status.code != 0
        printed(own, "true")  # Failures in a row would pause the helper.
    assert own.code("Read", resource_name=blob_name(secret.read_bytes())) == "NOT_FOUND"
    assert own.execute(own.action("sleep 987654", timeout={"seconds": 1})).status.code == 4


def test_an_action_that_runs_out_of_memory_gets_more(shared):
    _, build, _ = shared
    # The helper's two cores have 800 MB each.
    hungry = "python3 -c \"import time; kept = b'x' * ({} << 20); time.sleep(1)\""
    response = build.execute(build.action(hungry.format(1000)))
    assert (response.status.code, response.result.exit_code) == (0, 0)
    response = build.execute(build.action(hungry.format(2000)))
    assert response.status.code == 8 and "1600" in response.status.message


def test_two_builds_share_a_helper_and_a_cancelled_action_is_killed(shared):
    farm, first, second = shared

    def sleepers():
        commands = processes_in_sandboxes(farm.directory / "helper")
        return sorted(command.split()[1][:4] for command in commands if command.startswith("sleep 98"))

    streams = [first.start("Execute", action_digest=first.action(f"exec sleep 9811{n}")) for n in range(4)]
    names = [next(stream).name for stream in streams]
    wait_until(lambda: sleepers() == ["9811", "9811"], "the first build to fill the helper")
    name = next(second.start("Execute", action_digest=second.action("exec sleep 98220"))).name
    running = next(each for each in names if first.stage(next(first.start("WaitExecution", name=each))) == "EXECUTING")
    first.call("CancelOperation", name=running)
    assert first.code("WaitExecution", name=running) == "NOT_FOUND"
    wait_until(lambda: sleepers() == ["9811", "9822"], "the free core to go to the build that has none")
    for client, each in [(first, each) for each in names if each != running] + [(second, name)]:
        client.call("CancelOperation", name=each)
    wait_until(lambda: not sleepers(), "the actions to be killed")
