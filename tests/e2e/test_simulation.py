"""The simulation must be able to fail. Each fault is planted in a copy of one folder, linked in its place."""

import re
import shlex

import pytest

from harness import BIN, ROOT, run

FAULTS = {
    "a kept wheel is not stored": (
        "db/job_records.cc", "&job.kept_wheel(), job.id()", "&v1::KeptWheel::default_instance(), job.id()",
        "an acknowledged wheel is lost"),
    "a repeated piece of a log is written again": (
        "storage/log_store.cc", "bytes.substr(size - offset)", "bytes", "a log has a gap or a repeat"),
    "a superseded attempt may add to its log": (
        "storage/log_store.cc", "RETURN_IF_ERROR(check_running());", "check_running().IgnoreError();",
        "a superseded attempt was heard|a log is not as long|a log has a gap"),
    "a restart does not renew the leases": (
        "scheduler/policy/job_table.cc", "active.lease_end = now +",
        "active.lease_end = (record.lease ? FromTimestamp(record.job.attempts().rbegin()->start_time()) : now) +",
        "a job was taken from a worker whose lease had not run out"),
    "a backoff never ends": (
        "scheduler/policy/transitions.cc", "return FromTimestamp(job.attempts().rbegin()->end_time()) +",
        "return absl::InfiniteFuture() +", "a job never ended"),
}


def command_for(target):
    return shlex.split(run(["ninja", "-C", BIN.parent, "-t", "commands", "-s", target]).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("name, right, wrong, complaint", FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_found_and_its_seed_shows_it_again(tmp_path, name, right, wrong, complaint):
    source = ROOT / "coordinator" / name
    assert source.read_text().count(right) == 1
    (tmp_path / "faulty.cc").write_text("".join(
        each.read_text().replace(right, wrong) if each == source else each.read_text()
        for each in sorted(source.parent.glob("*.cc"))))
    library = "_".join(source.parent.relative_to(ROOT).parts)
    compiling = command_for(f"coordinator/CMakeFiles/{library}.dir/Unity/unity_0_cxx.cxx.o")
    run([*compiling[:compiling.index("-MD")], "-c", tmp_path / "faulty.cc", "-o", tmp_path / "faulty.o"],
        cwd=BIN.parent)
    program = tmp_path / "bin/simulation"
    program.parent.mkdir()
    (tmp_path / "share").symlink_to(BIN.parent / "share")
    linking = [word for word in command_for("bin/wheelfarm-simulation") if word not in (":", "&&")]
    output = linking.index("-o")
    run([*linking[:output], tmp_path / "faulty.o", "-o", program, *linking[output + 2:]], cwd=BIN.parent)

    seed = re.search(rf"seed (\d+) failed: ({complaint})", run([program, "300"], 1).stderr)
    assert seed and seed[0] in run([program, "1", seed[1]], 1).stderr
    run([BIN / "wheelfarm-simulation", "1", seed[1]])
