"""Submits a build to a farm, follows it, and prints its pip line. docs/api.md says how to generate the modules.

usage: submit_and_watch.py [RELEASE]      without a release, it builds the sample
"""

import os
import pathlib
import sys

import grpc  # type: ignore[import]
from wheelfarm.v1 import farm_pb2, farm_pb2_grpc, job_pb2, request_pb2  # type: ignore[import]


def connect() -> grpc.Channel:
    address = os.environ["WHEELFARM_COORDINATOR"]
    if ca_file := os.environ.get("WHEELFARM_CA"):
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(pathlib.Path(ca_file).read_bytes()))
    return grpc.insecure_channel(address)


def build(release: str) -> int:
    farm = farm_pb2_grpc.FarmStub(connect())
    token = [("authorization", "Bearer " + os.environ["WHEELFARM_TOKEN"])]
    request = request_pb2.Request(tf=release, sample=not release)
    job = farm.Submit(farm_pb2.SubmitRequest(request=request), metadata=token).job
    for job in farm.WatchJob(farm_pb2.JobRequest(job_id=job.id), metadata=token):
        step = job.attempts[-1].progress.step if job.state == job_pb2.Job.RUNNING else job.waiting_reason
        print(f"job {job.id}: {job_pb2.Job.State.Name(job.state)} {step}", file=sys.stderr)
    print(job.wheel.pip_command or job.failure)
    return 0 if job.state == job_pb2.Job.SUCCEEDED else 1


if __name__ == "__main__":
    try:
        sys.exit(build(sys.argv[1] if len(sys.argv) > 1 else ""))
    except grpc.RpcError as error:
        sys.exit(error.details())
