"""A pytest plugin with which several processes share one run. Each file goes to the first process that is free."""

import itertools
import pathlib

# The longest files start first, so that the shards end together. The others follow in alphabetical order.
LONGEST = ["rehearsals", "outages", "upload_spool", "kills", "building", "archive", "proving", "importing",
           "dashboard", "wheelhouse", "gpu_checks", "maintenance", "dashboard_requests", "caching", "absence", "slurm"]
# One test of these files is as long as a whole other file, so their tests are handed out one by one.
SPLIT = ["rehearsals"]


def pytest_addoption(parser):
    parser.addoption("--shared", type=pathlib.Path, help="an empty directory that all the shards of a run share")


def subject_of(item):
    return item.path.stem.removeprefix("test_")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST.index(subject_of(item)) if subject_of(item) in LONGEST else len(LONGEST))


def claim(directory, number):
    """Returns whether this process is the first to ask for that group of tests."""
    try:
        (directory / f"claim-{number}").mkdir()
    except FileExistsError:
        return False
    return True


def pytest_runtestloop(session):
    directory = session.config.getoption("shared")
    if directory is None or session.testsfailed:
        return None  # The usual loop runs every test, or reports the errors of collection.
    groups = itertools.groupby(session.items, lambda item: item.nodeid if subject_of(item) in SPLIT else item.path)
    for number, (_, group) in enumerate(groups):
        if claim(directory, number):
            # Pytest tears down the fixtures that `nextitem` does not share. The next group is not claimed yet, so the
            # session stands for it.
            for item, following in itertools.pairwise([*group, session]):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    return True
