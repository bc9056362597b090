"""Three releases through every step of the farm but the compile. tests/rehearsal/rehearse.py does all of them."""

import os
import pathlib
import sys

import pytest

from harness import ROOT, require_cpu, run, skip_or_fail

REHEARSALS = ROOT / "tests/rehearsal"


def cases_in(name, *marks):
    return [pytest.param(case, marks=marks) for case in (REHEARSALS / name).read_text().split()]


@pytest.mark.parametrize("case", cases_in("slow.txt", pytest.mark.slow) + cases_in("in_ci.txt"))
def test_a_release_is_built_checked_published_and_used(case, tmp_path):
    require_cpu("avx")
    series, python, kind = case.split(":")
    fixtures = pathlib.Path(os.environ.get("WHEELFARM_TEST_FIXTURES", "/nonexistent"))
    prepared = list(fixtures.glob(f"rehearsals/{series}.*-{python}-{kind}/rehearsal.json"))
    if not prepared:
        skip_or_fail(f"the downloads for {case}; install micromamba, and run tests/run.sh --all")
    run([sys.executable, "-B", REHEARSALS / "perform.py", prepared[0].parent, tmp_path], timeout=1800,
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests/e2e")})
