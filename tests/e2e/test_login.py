"""Logging in, and the life of tokens and sessions."""

import json
import os
import pty
import re
import stat
import subprocess

import pytest

from harness import BIN, PYTHON, clean_environment, make_venv, one_line, run, visit, wait_until


@pytest.fixture
def home(tmp_path):
    (tmp_path / "ann's home").mkdir()
    return tmp_path / "ann's home"


def shell(home, script, expect=0, **variables):
    environment = clean_environment(home, PATH=f"{BIN}:{home.parent}/venv/bin:/usr/bin:/bin", PIP_RETRIES="0",
                                    **variables)
    return run(["sh", "-ec", script], expect, env=environment, cwd=home)


def login_line(farm, name="ann", role="submitter", *flags):
    made = farm.json("admin", "token", name, "--role", role, *flags)
    return f"echo {made['token']} | {made['login_command']}"


def files_in(home):
    return {str(path.relative_to(home)): path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_after_a_login_the_printed_lines_work_with_tls_and_private_reads(make_farm, fake_bazel, fetched, home):
    farm = make_farm(tls=True, config="private_reads = true")
    farm.start_worker("alpha", fake_bazel)
    assert shell(home, login_line(farm)).stdout == f"logged in to {farm.url} as ann\n"

    built = shell(home, "wheelfarm build --sample")

    pip_line, uv_line = built.stdout.splitlines()[-1], re.search(r"with uv: (.*)", built.stderr)[1]
    on_the_dashboard = farm.json("wheels")["wheels"][0]["pip_command"]
    # Many labs set these for a proxy of their own, and they override pip's settings.
    overriding = dict.fromkeys(["PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"],
                               "/etc/ssl/certs/ca-certificates.crt")
    despite_them = shell(home, "wheelfarm wait 1", **overriding).stdout.splitlines()[-1]
    for line, variables in [(pip_line, {}), (uv_line, overriding), (f"uv {pip_line}", {}), (on_the_dashboard, {}),
                            (despite_them, overriding)]:
        make_venv(home.parent / "venv", PYTHON, ())
        (home.parent / "venv/bin/uv").symlink_to(fetched("uv") / "bin/uv")
        shell(home, f"{line}; python -c 'import minitf'", UV_NO_CACHE="1", PIP_NO_CACHE_DIR="1", **variables)
    for secret in (".netrc", ".config/wheelfarm/login.token"):
        assert stat.S_IMODE((home / secret).stat().st_mode) == 0o600
    assert (home / ".config/wheelfarm/ca-bundle.pem").read_text().count("BEGIN CERT") > 100


def test_a_login_keeps_the_users_other_settings_and_a_logout_restores_them(make_farm, home, tmp_path):
    farm = make_farm(tls=True, config="private_reads = true")
    run([BIN / "wheelfarm", "admin", "certs", tmp_path / "proxy"])
    before = {".config/pip/pip.conf": f"; mine\r\n[global]\r\n  timeout = 9\r\n  cert = {tmp_path}/proxy/ca.pem\r\n",
              "dotfiles/netrc": "# mine\nmachine git.lab\n  login ann\n  password x\ndefault login a password b\n",
              ".config/wheelfarm/config.toml": '# mine\nhome = "~/farm"\ncoordinator = "old:1"\ntoken = "wf_mine"\n'}
    for name, text in before.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())
    (home / ".netrc").symlink_to("dotfiles/netrc")
    untouched = files_in(home)
    assert shell(home, "wheelfarm logout").stdout == "there was no login\n"

    shell(home, login_line(farm))
    shell(home, login_line(farm).partition(" --fingerprint")[0])  # The CA has been confirmed already.

    settings = shell(home, f"{PYTHON} -m pip config list").stdout
    assert "global.timeout='9'" in settings and re.search(r"global.cert=.*/ca-bundle.pem.\n", settings)
    assert (tmp_path / "proxy/ca.pem").read_text() in (home / ".config/wheelfarm/ca-bundle.pem").read_text()
    hosts = json.loads(shell(home, f"{PYTHON} -c 'import json, netrc; print(json.dumps(netrc.netrc().hosts))'").stdout)
    token = (home / ".config/wheelfarm/login.token").read_text().strip()
    assert {host: entry[2] for host, entry in hosts.items()} == {"127.0.0.1": token, "git.lab": "x", "default": "b"}
    shell(home, "wheelfarm jobs; wheelfarm logout")
    assert files_in(home) == untouched and (home / ".netrc").is_symlink()


def test_a_logout_restores_pips_own_ca_after_pip_has_rewritten_its_config(make_farm, home, tmp_path):
    farm = make_farm(tls=True)
    run([BIN / "wheelfarm", "admin", "certs", tmp_path / "proxy"])
    config = f"{PYTHON} -m pip config --quiet"
    shell(home, f"{config} set install.cert {tmp_path}/proxy/ca.pem; {login_line(farm)}; {config} set global.timeout 9")
    shell(home, login_line(farm))
    assert (tmp_path / "proxy/ca.pem").read_text() in (home / ".config/wheelfarm/ca-bundle.pem").read_text()

    shell(home, "wheelfarm logout")

    assert (home / ".config/pip/pip.conf").read_text().split() == [
        "[install]", "cert", "=", f"{tmp_path}/proxy/ca.pem", "[global]", "timeout", "=", "9"]


def test_a_login_that_cannot_work_says_why_and_changes_nothing(make_farm, home):
    farm = make_farm(tls=True, config="private_reads = true")
    line = login_line(farm)
    command = line.partition(" | ")[2]
    (home / ".netrc").write_text("machine 127.0.0.1 login ann password for-git\n")
    for script, status, advice in [
            (line.partition(" --fingerprint")[0], 4, "give that one with --fingerprint"),
            (line[:-2] + "XY", 4, "which is not the one given"),
            (line.replace("https", "http"), 4, "with https:// if the farm has TLS"),
            (line.replace(farm.http, "127.0.0.1:1"), 4, "cannot reach a farm"),
            (line.replace("https://", "https://wf_secret@"), 2, "with no token in it")]:
        assert advice in one_line(shell(home, script, status))
    assert "use_time" not in next(token for token in farm.json("admin", "tokens")["tokens"] if token["name"] == "ann")
    for script, status, advice in [
            (command, 4, "this farm needs a token"),
            (f"echo wf_wrong | {command}", 4, "does not know this token"),
            (f"echo {farm.make_token('node', 'worker')} | {command}", 4, "the worker token 'node' may not"),
            (line, 2, "another password for 127.0.0.1")]:
        assert advice in one_line(shell(home, script, status))
    assert list(files_in(home)) == [".netrc"]


def test_at_a_terminal_the_fingerprint_is_shown_and_the_token_is_not(make_farm, home):
    farm = make_farm(tls=True)
    expected = run(["openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", farm.ca]).stdout.strip()
    screen, terminal = pty.openpty()
    shown = ""
    with subprocess.Popen([BIN / "wheelfarm", "login", f"{farm.http}/jobs/1?x=y"], env=clean_environment(home),
                          stdin=terminal, stdout=terminal, stderr=terminal) as login:
        os.close(terminal)
        for prompt, answer in (("[y/N] ", "y\n"), ("only to read: ", farm.token + "\n"), ("as admin", "")):
            while prompt not in shown:
                shown += os.read(screen, 4096).decode()
            if answer:
                os.write(screen, answer.encode())
    assert login.returncode == 0 and expected.split("=")[1] in shown and farm.token not in shown
    assert not (home / ".netrc").exists(), "pip needs no token on this farm"


def test_a_token_expires_and_shows_its_last_use(farm):
    def listed(name):
        return next(token for token in farm.json("admin", "tokens")["tokens"] if token["name"] == name)

    lasting = farm.json("admin", "token", "ann", "--role", "reader", "--expires", "2099-12-31")["token"]
    assert "use_time" not in listed("ann") and listed("ann")["expire_time"].startswith("2099-12-31T23:59:59")
    farm.cli("jobs", WHEELFARM_TOKEN=lasting)
    used = listed("ann")["use_time"]
    brief = farm.json("admin", "token", "bob", "--role", "submitter", "--expires", "3s")["token"]
    waiting = subprocess.run([BIN / "wheelfarm", "wait", farm.submit()], env=farm.environment(WHEELFARM_TOKEN=brief),
                             capture_output=True, text=True)
    assert waiting.returncode == 4 and "the token 'bob' expired on" in waiting.stderr

    farm.restart()

    assert listed("ann")["use_time"][:26] == used[:26]
    assert "expired on" in one_line(farm.cli("jobs", expect=4, WHEELFARM_TOKEN=brief))
    assert re.search(r"bob .*\(expired\)", farm.cli("admin", "tokens").stdout)
    assert "'bob' is revoked" in farm.cli("admin", "revoke", brief).stdout
    for name, when, advice in [("cy", "3m", "is not a time"), ("cy", "2001-01-01", "must be in the future"),
                               ("admin", "9d", "cannot expire")]:
        assert advice in one_line(farm.cli("admin", "token", name, "--role", "admin", "--expires", when, expect=2))


def test_a_worker_whose_token_expires_loses_its_job(farm, tmp_path):
    farm.configure_with("sleep 600")
    job_id = farm.submit()
    token = farm.cli("admin", "token", "w", "--role", "worker", "--expires", "10s").stdout
    (tmp_path / "brief.token").write_text(token)
    worker = farm.start_worker("alpha", token_file=tmp_path / "brief.token")
    wait_until(lambda: (job := farm.job(job_id))["attempts"] and job["state"] == "WAITING", "the job to be taken back")
    assert worker.process.wait() == 4 and "expired on" in worker.log.read_text()


def test_a_restart_signs_nobody_out(make_farm):
    farm = make_farm(config="private_reads = true")
    session = {"Cookie": visit(farm, "/sign-in", {"token": farm.token})[2]["Set-Cookie"].split(";")[0]}
    form = {"form_secret": re.search(r'name="form_secret" value="(\w+)"', visit(farm, "/", **session)[1])[1]}

    farm.coordinator.kill()
    farm.start_coordinator()

    assert visit(farm, "/", **session)[0] == 200 and visit(farm, "/sign-out", form, **session)[0] == 303
    farm.restart()
    assert visit(farm, "/", **session)[0] == 401
