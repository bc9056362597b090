"""The commands and links of the README and the manual. examples.md has its own test, in test_planning.py."""

import contextlib
import re
import shutil

import pytest

from harness import BIN, ROOT, Daemon, clean_environment, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PATCH = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
# A block that contains one of these keys is not run here, for the reason given.
OTHERS = {
    "deploy/quickstart.sh": "test_installing.py runs it",
    "sudo systemctl": "test_installing.py runs it",
    "cd /var/lib/wheelfarm": "test_installing.py runs it",
    "--grpc_python_out": "test_web_api.py runs it",
}


def blocks_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return re.findall(r"\n\n((?: {4}.*\n)+)", prose)


def offline(block):
    """TensorFlow itself cannot be built here, so such a request is planned."""
    return block.replace("build --tf", "plan --tf").replace(" --preflight", "")


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, path)


def test_every_page_that_the_code_names_exists():
    named = run(["git", "grep", "-ohE", r"docs/[a-z-]+\.md"], cwd=ROOT).stdout.split()
    assert len(named) > 20 and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.slow
def test_every_command_runs(tmp_path, sample_wheel, fetched, avx2_and_fma):
    blocks = [(page, block) for page in PAGES for block in blocks_of(page)]
    assert len(blocks) > 40 and all(any(words in block for _, block in blocks) for words in OTHERS)
    for name in ("any.whl", "generic.whl", "tuned.whl"):
        shutil.copy(sample_wheel, tmp_path / name)
    machines = (ROOT / "docs/machines-and-matrices.md").read_text()
    profile, matrix = re.findall(r"```toml\n(.*?)```", machines, re.DOTALL)
    for name, text in {"node7.toml": profile, "laptop.toml": profile, "matrix.toml": matrix, "python312.diff": PATCH,
                       "cuda-headers.diff": PATCH, "ours.diff": PATCH,
                       "build.log": "gcc: fatal error: Killed signal terminated program cc1plus\n"}.items():
        (tmp_path / name).write_text(text)
    environment = clean_environment(tmp_path, PATH=f"{BIN}:{fetched('grpcurl')}/bin:/usr/bin:/bin")

    def daemon(name, line):
        stack.callback(Daemon(["bash", "-c", f"exec {line}"], tmp_path / f"{name}.log", environment).stop)

    with contextlib.ExitStack() as stack:
        daemon("coordinator", "wheelfarm-coordinator --state ~/farm")
        daemon("worker", "wheelfarm-worker --join --name node7 <~/farm/join-command")
        on_the_farm = {**environment, "WHEELFARM_COORDINATOR": "127.0.0.1:7070",
                       "WHEELFARM_TOKEN": (tmp_path / "farm/admin.token").read_text().strip()}
        run(["wheelfarm", "build", "--sample"], env=on_the_farm, cwd=tmp_path)
        failures = []
        for page, block in blocks:
            if any(words in block for words in OTHERS):
                continue
            try:
                # The README's commands are for a machine without a farm.
                variables = environment if page == PAGES[0] else on_the_farm
                run(["bash", "-exc", offline(block)], env=variables, cwd=tmp_path)
            except AssertionError as failure:
                failures.append(f"{page.name}:\n{block}{str(failure)[-600:]}")
        assert not failures, "\n\n".join(failures)
