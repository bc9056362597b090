"""A pytest plugin by which several runs share the test files. Each file goes to the first run that is ready for it."""

import contextlib
import itertools
import os


def pytest_addoption(parser):
    parser.addoption("--claims", help="an empty directory that the runs share")


def pytest_collection_modifyitems(items):
    # The longest file starts first, so that the runs end together.
    items.sort(key=lambda item: item.path.name != "test_rehearsals.py")


def claimed(items, directory):
    for path, tests in itertools.groupby(items, lambda item: item.path):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(directory, path.name))
            yield from tests


def pytest_runtestloop(session):
    directory = session.config.getoption("claims")
    if directory is None or session.testsfailed:
        return None
    # A test must know its successor, so that the fixtures that they share stay.
    for item, following in itertools.pairwise(itertools.chain(claimed(session.items, directory), [None])):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    return True
