"""Lists TSan's reports, less the races in which gRPC itself makes one of the two accesses.

Debian's gRPC is not built with TSan, which therefore cannot see how it hands memory from thread to thread. Suppressing
by library would hide every race in a handler too, since those have gRPC further down their stacks.

usage: races.py REPORT_DIRECTORY
"""

import pathlib
import re
import sys

HEADING = re.compile(r"(WARNING|ERROR|FATAL): ThreadSanitizer")
OWN = re.compile(r"(\.\./|layers/\w+/)(cli|common|coordinator|worker|tests)/")
GRPC = re.compile(r"/usr/include/grpc|\(lib(grpc|gpr|absl_cord|absl_synchronization|upb)")


def is_by_grpc(stack):
    frames = [line for line in stack.splitlines() if line.lstrip().startswith("#")]
    for frame in frames:
        if OWN.search(frame) or GRPC.search(frame):
            return not OWN.search(frame)
    return bool(frames)  # One of its threads, in a library such as OpenSSL.


def main(directory):
    texts = [path.read_text(errors="replace") for path in directory.glob("thread.*")]
    reports = [report for text in texts for report in text.split("==================") if HEADING.search(report)]
    own = [report for report in reports
           if "data race" not in report or not any(map(is_by_grpc, report.strip().split("\n\n")[:2]))]
    print(*own, f"{len(own)} reports, and {len(reports) - len(own)} races within gRPC", sep="\n")
    return 1 if own else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1])))
