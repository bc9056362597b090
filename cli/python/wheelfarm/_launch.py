"""The console scripts. Each replaces this process with the program of its name."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAMS = Path(__file__).resolve().parent / "programs" / "bin"


def launch(name: str) -> NoReturn:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(PROGRAMS / name, [str(PROGRAMS / name), *sys.argv[1:]])


def wheelfarm() -> NoReturn:
    launch("wheelfarm")


def wheelfarm_coordinator() -> NoReturn:
    launch("wheelfarm-coordinator")


def wheelfarm_worker() -> NoReturn:
    launch("wheelfarm-worker")
