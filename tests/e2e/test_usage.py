"""What an administrator sees of the downloads and of the disk."""

import json

from harness import http, http_with_headers, install_and_run


def test_downloads_are_listed_with_who_made_them_and_through_which_index(farm, fake_bazel, tmp_path):
    farm.start_worker("alpha", fake_bazel)
    farm.cli("machine", "add", "desk")
    wheel = farm.finish(farm.submit())["wheel"]
    http(wheel["url"] + ".metadata")
    http(wheel["url"], "HEAD")
    assert farm.json("admin", "downloads")["downloads"] == []

    farm.cli("get", wheel["id"], **farm.user("alice"))
    install_and_run(tmp_path, f"pip install --index-url {farm.url}/machines/desk/simple/ minitf", "import minitf")
    bob = {"Authorization": "Bearer " + farm.make_token("bob", "reader")}
    for piece in ("0-9", "10-"):
        http_with_headers(wheel["url"], {**bob, "Range": f"bytes={piece}"})
    farm.restart()
    downloads = farm.json("admin", "downloads", wheel["id"])["downloads"]
    assert [(each["user"], each["machine"]) for each in downloads] == [("bob", ""), ("", "desk"), ("alice", "")]
    assert {(each["address"], each["filename"]) for each in downloads} == {("127.0.0.1", wheel["filename"])}
    of_alice = http(f"{farm.url}/api/v1/downloads?user=alice", token=farm.token)[1]
    assert json.loads(of_alice)["downloads"] == downloads[2:]
    assert "(no token)" in farm.cli("admin", "downloads").stdout


def test_the_disk_is_summed_by_kind_and_owner(farm, fake_bazel):
    farm.start_worker("alpha", fake_bazel)
    sizes = {name: int(farm.json("build", "--sample", "--isa", isa, **farm.user(name))["wheel"]["file"]["size_bytes"])
             for name, isa in {"alice": "none", "bob": "sse3"}.items()}
    usage = farm.json("admin", "usage")
    entries = {(entry["kind"], entry["owner"]): int(entry["size_bytes"]) for entry in usage["entries"]}
    for name, size in sizes.items():
        assert size <= entries["wheels", name] < size + 50_000, "the rest is its metadata and provenance"
    assert sum(entries.values()) == int(usage["size_bytes"]) and entries["database", ""] > 0
    on_disk = sum(path.stat().st_size for path in farm.state.rglob("*") if path.is_file())
    assert abs(int(usage["size_bytes"]) / on_disk - 1) < 0.1
