"""Every RPC and route, with every role and with none. A new one fails here until it is given its row."""

import re

import pytest

from harness import http
from protocol import Client, methods

ROLES = ["reader", "submitter", "worker", "administrator", "cache"]
# On a farm that is not private, READ is open to all.
READ = {"reader", "submitter", "administrator"}
SUBMIT = {"submitter", "administrator"}
ADMINISTER = {"administrator"}
WORK = {"worker"}
ANYONE = {"none", "unknown", *ROLES}

RPCS = {
    **{f"Farm/{name}": READ for name in (
        "Plan", "GetBatch", "GetJob", "WatchJob", "ListJobs", "ReadLog", "ListWorkers", "ListWheels", "RankWheels",
        "GetWheel", "DownloadWheel", "DownloadProvenance", "ListLayers")},
    **{f"Farm/{name}": SUBMIT for name in (
        "Submit", "RetryJob", "SubmitBatch", "CancelBatch", "CancelJob", "Upload", "GetUpload", "Import")},
    **{f"Farm/{name}": ADMINISTER for name in (
        "DrainWorker", "PinWheel", "YankWheel", "CollectGarbage", "CheckStore", "Backup", "PurgeJob", "CreateToken",
        "RevokeToken", "ListTokens", "ListAudit")},
    **{f"Workers/{name}": WORK for name in (
        "Sync", "AppendLog", "DownloadSource", "FindLayers", "DownloadLayer", "UploadLayer", "KeepLayers", "OpenCache",
        "UploadWheel", "GetUpload", "KeepWheel", "FinishAttempt")},
}

ENTRY = "/ac/" + "0" * 64
ROUTES = {
    "/healthz": [("GET", "", ANYONE)],
    "/variants/": [("GET", path, READ) for path in ("x/simple/", "x/simple/minitf/", "x/files/x.whl")],
    "/cache/": [(method, namespace + ENTRY, allowed) for method in ("GET", "HEAD", "PUT") for namespace, allowed in (
        ("own-the-cache", {"cache", "administrator"}), ("own-another", ADMINISTER), ("a" * 32, ADMINISTER))],
}


@pytest.fixture(params=["open", "private"])
def access(request, make_farm):
    is_private = request.param == "private"
    farm = make_farm(config=f'private_reads = {str(is_private).lower()}\npatchers = ["the-submitter"]')
    tokens = {role: farm.make_token(f"the-{role}", role) for role in ROLES}
    return farm, {"none": None, "unknown": "wf_unknown", **tokens}, is_private


def refusal(role):
    return "UNAUTHENTICATED" if role in ("none", "unknown") else "PERMISSION_DENIED"


def test_every_rpc_with_every_role(access):
    farm, tokens, is_private = access
    assert set(RPCS) == set(methods())
    for role, token in tokens.items():
        client = Client(farm.grpc, token, key="key")
        for name, allowed in RPCS.items():
            code = client.outcome(name).split(":")[0]
            if role in allowed or (allowed is READ and not is_private and role != "unknown"):
                assert code in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "ABORTED"), (name, role, code)
            else:
                assert code == refusal(role), (name, role)


def test_every_route_with_every_role(access):
    farm, tokens, is_private = access
    listed = http(f"http://{farm.http}/no/such/page")[1].decode()
    assert set(ROUTES) == set(re.findall(r"/[\w/]+", listed))
    for route, rows in ROUTES.items():
        for method, rest, allowed in rows:
            for role, token in tokens.items():
                status = http(f"http://{farm.http}{route}{rest}", method, b"x" if method == "PUT" else None, token)[0]
                if role in allowed or (allowed is READ and not is_private):
                    assert status in (200, 400, 404), (method, route + rest, role, status)
                else:
                    assert status == (401 if refusal(role) == "UNAUTHENTICATED" else 403), (method, route + rest, role)
