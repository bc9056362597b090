#!/usr/bin/python3 -B
"""make_fixture.py SOURCE ARCHIVE: uses a farm of the release that is built in SOURCE, and packs what that stored.

tests/e2e/test_promises.py opens the archive with today's programs. Run it with only a loopback.
"""

import contextlib
import json
import os
import pathlib
import shutil
import sys
import tarfile
import tempfile

SOURCE = pathlib.Path(sys.argv[1]).resolve()
os.environ["WHEELFARM_TEST_BUILD"] = str(SOURCE / "build")
sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import Farm, run, wait_until  # noqa: E402

CONFIG = 'patchers = ["ann"]\nlease_seconds = 60\ncache_mb = 1000\nwheels_days = 36500\nunproven_days = 36500\n'
PATCH = "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+patched\n"


def use(farm):
    """Leaves wheels and jobs of every kind, and returns what the release says of them."""
    shutil.rmtree(farm.tree)
    shutil.copytree(SOURCE / "tests/minitf", farm.tree)
    ann = farm.user("ann")
    worker = farm.start_worker("alpha", "keep_failed_hours = 0\nsilence_seconds = 600")
    first = farm.json("build", "--sample")
    farm.cli("build", "--sample", "--force")
    (farm.home / "fix.patch").write_text(PATCH)
    farm.cli("build", "--sample", "--patch", "fix.patch", **ann)
    imported = farm.json("import", first["path"])
    farm.cli("admin", "yank", imported["wheel"]["id"], "--reason", "a test")
    farm.cli("admin", "pin", first["wheel"]["id"])
    farm.finish(farm.submit("--bazel-flag=--no-such-flag"))
    farm.cli("admin", "drain", "alpha")
    farm.submit("--isa", "sse3")
    farm.submit("--force")
    wait_until(lambda: not list((farm.state / "logs").iterdir()), "the logs to be archived")
    farm.cli("admin", "backup", farm.directory / "backup")
    worker_id = farm.json("workers")["workers"][0]["id"]
    worker.stop()
    farm.restart()  # It then says only what it has stored.
    jobs = farm.json("jobs")["jobs"]
    return {"url": farm.url, "ann": ann, "jobs": jobs, "wheels": farm.json("wheels", "--all")["wheels"],
            "logs": {job["id"]: farm.log(job["id"]) for job in jobs}, "audit": farm.json("admin", "audit")["entries"],
            "worker_id": worker_id}


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.startswith(("coordinator/cache", "coordinator/join-command")) else member


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        with contextlib.closing(Farm(directory, config=CONFIG)) as farm:
            (directory / "said.json").write_text(json.dumps(use(farm)))
        run(["protoc", f"-I{SOURCE}/proto", "--include_imports", f"-o{directory}/api.pb",
             *sorted(SOURCE.glob("proto/wheelfarm/v1/*.proto"))])
        with tarfile.open(sys.argv[2], "w:xz") as archive:
            for part in ("coordinator", "backup", "alpha", "coordinator.toml", "alpha.toml", "said.json", "api.pb"):
                archive.add(directory / part, part, filter=anonymous)


main()
