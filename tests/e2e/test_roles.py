"""Every RPC and route, with every role and with none. A new one fails here until it is given its row."""

import re

import pytest

from harness import http as get, visit
from protocol import Client, methods

ROLES = ["reader", "submitter", "worker", "administrator", "cache"]
# On a farm that is not private, READ is open to all.
READ = {"reader", "submitter", "administrator"}
SUBMIT = {"submitter", "administrator"}
ADMINISTER = {"administrator"}
WORK = {"worker"}
ANYONE = {"none", "unknown", *ROLES}
NOBODY = set()

RPCS = {
    **{f"Farm/{name}": READ for name in (
        "Plan", "GetBatch", "GetJob", "WatchJob", "ListJobs", "ReadLog", "ListWorkers", "ListWheels", "RankWheels",
        "GetWheel", "DownloadWheel", "DownloadProvenance", "ListLayers", "ListBatches", "ListMachines", "ListOrders",
        "GetCoverage")},
    **{f"Farm/{name}": SUBMIT for name in (
        "Submit", "RetryJob", "SubmitBatch", "CancelBatch", "CancelJob", "Upload", "GetUpload", "Import", "ShareJob",
        "YankWheel", "RetryBatch")},
    **{f"Farm/{name}": ADMINISTER for name in (
        "DrainWorker", "PinWheel", "CollectGarbage", "CheckStore", "Backup", "PurgeJob", "CreateToken",
        "RevokeToken", "ListTokens", "ListAudit", "AddMachine", "RemoveMachine", "AddOrder", "RemoveOrder",
        "ListDownloads", "GetDiskUsage")},
    **{f"Workers/{name}": WORK for name in (
        "Sync", "AppendLog", "DownloadSource", "FindLayers", "DownloadLayer", "UploadLayer", "KeepLayers", "OpenCache",
        "UploadWheel", "GetUpload", "KeepWheel", "FinishAttempt", "GetLabTest")},
    **{f"Helpers/{name}": WORK for name in ("TakeActions", "FinishAction")},
}

ENTRY = "/ac/" + "0" * 64
PAGES = ["/", "/jobs", "/jobs/*", "/wheels", "/wheels/*", "/workers", "/request", "/machines", "/batches", "/batches/*"]
READ_PATHS = [*PAGES, "/metrics", *(
    f"/api/v1/{name}" for name in (
        "plan", "jobs", "jobs/*", "jobs/*/log", "jobs/*/log/search", "jobs/*/log/line", "batches/*", "wheels",
        "wheels/*", "wheels/*/file", "wheels/*/provenance", "ranking", "workers", "layers", "history", "events",
        "batches", "machines", "orders", "coverage"))]
CHANGES = ["/submit", "/jobs/*/cancel", "/jobs/*/retry", "/jobs/*/share", "/wheels/*/yank",
           "/batches/submit", "/batches/*/retry", "/batches/*/cancel"]
ADMINISTRATORS_CHANGES = [f"/machines/{name}" for name in ("add", "remove", "add-order", "remove-order")]
# Each row has a method, what stands for the stars, and who may send it with a token in the header.
ROUTES = {
    **{path: [("HEAD" if path.endswith("events") else "GET", "1", READ)] for path in READ_PATHS},
    **{path: [("GET", "", READ), ("POST", "", READ)] for path in ("/wheels", "/request")},
    **{path: [("POST", "1", NOBODY)] for path in CHANGES + ADMINISTRATORS_CHANGES},
    **{path: [("GET", "", ADMINISTER)] for path in (
        "/api/v1/tokens", "/api/v1/audit", "/api/v1/downloads", "/api/v1/usage", "/usage")},
    **{path: [("GET", "base.css", ANYONE)] for path in ("/healthz", "/static/*", "/sign-in")},
    **{path: [("GET", "", ANYONE)] for path in ("/api/v1/farm", "/install.sh", "/wheelfarm.tar.gz")},
    "/sign-out": [],  # It is for sessions, like the changes.
    **{index: [("GET", path, READ) for path in ("x/simple/", "x/simple/minitf/", "x/files/x.whl")]
       for index in ("/variants/**", "/machines/**")},
    "/cache/**": [(method, namespace + ENTRY, allowed) for method in ("GET", "HEAD", "PUT") for namespace, allowed in (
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
    listed = get(f"{farm.url}/no/such/page")[1].decode()
    assert set(ROUTES) == set(re.findall(r"/\S*", listed))
    for route, rows in ROUTES.items():
        for method, stars, allowed in rows:
            path = re.sub(r"\*+", stars, route)
            for role, token in tokens.items():
                status = get(farm.url + path, method, b"tf=" if method in ("PUT", "POST") else None, token)[0]
                if role in allowed or (allowed is READ and not is_private):
                    assert status in (200, 400, 404), (method, path, role, status)
                else:
                    is_unknown = refusal(role) == "UNAUTHENTICATED" or allowed is NOBODY
                    assert status == (401 if is_unknown else 403), (method, path, role)


def test_every_form_with_every_role_and_from_another_site(access):
    farm, tokens, _ = access
    for role, token in tokens.items():
        status, _, headers = visit(farm, "/sign-in", {"token": token or "", "next": "//elsewhere.example/"})
        assert (status, headers["Location"]) == ((303, "./") if role in READ else (401, None)), role
        if role not in READ:
            continue
        assert visit(farm, "/sign-in", {"token": token}, Origin="http://elsewhere.example")[0] == 403
        session = {"Cookie": headers["Set-Cookie"].split(";")[0]}
        own = {"form_secret": re.search(r'name="form_secret" value="(\w+)"', visit(farm, "/", **session)[1])[1]}
        for path in [route.replace("*", "1") for route in CHANGES] + ADMINISTRATORS_CHANGES + ["/sign-out"]:
            assert visit(farm, path, {"form_secret": "guessed"}, **session)[0] == 403, (path, role)
            for origin in ("null", "http://127.0.0.1:1", f"{farm.url}.elsewhere.example"):
                assert visit(farm, path, own, **session, Origin=origin)[0] == 403, (path, role, origin)
            # A GET of some of these paths names a machine or a batch that does not exist.
            is_also_a_page = path in (*ADMINISTRATORS_CHANGES, "/batches/submit")
            assert visit(farm, path, **session)[0] in ((400, 404) if is_also_a_page else (405,)), path
            status = visit(farm, path, own, **session, Origin=farm.url)[0]
            is_allowed = role in (ADMINISTER if path in ADMINISTRATORS_CHANGES else SUBMIT)
            assert status in ((303,) if path == "/sign-out" else (400, 404) if is_allowed else (403,)), (path, role)
        assert visit(farm, "/submit", own, **session)[0] == 401
    assert visit(farm, "/sign-in", {"token": "x" * (1 << 20)})[:2] == (400, "the form is over the limit of 1 MiB\n")
