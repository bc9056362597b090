"""The commands and links of the README and the manual. examples.md has its own test, in test_planning.py."""

import contextlib
import re
import shutil

import pytest

from harness import BIN, ROOT, Daemon, clean_environment, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PATCH = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
# Blocks that are not run here, by words in them.
OTHERS = {
    "deploy/quickstart.sh": "test_installing.py runs it",
    "sudo systemctl": "test_installing.py runs it",
    "cd /var/lib/wheelfarm": "test_installing.py runs it",
    "--grpc_python_out": "test_web_api.py runs it",
    "admin restore": "it needs a stopped farm; test_keeping.py restores one",
    "request -> spec": "a diagram",
    "manylinux_2_35": "a file name",
    "--pip 'numpy<2'": "flags alone",
    "--state DIR": "a synopsis",
    "inspect FILE": "a synopsis",
}


def blocks_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return re.findall(r"\n\n((?: {4}.*\n)+)", prose)


def offline(block):
    """TensorFlow itself cannot be built here, so such a request is planned."""
    block = re.sub(r" \[--.*?\]| --preflight", "", block.replace("build --tf", "plan --tf"))
    return block.replace("; nvidia-smi; nvidia-smi -L", "")


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, path)


@pytest.mark.slow
def test_every_command_runs(tmp_path, sample_wheel, fetched):
    blocks = [block for page in PAGES for block in blocks_of(page)]
    assert all(any(words in block for block in blocks) for words in OTHERS)
    blocks = [offline(block) for block in blocks if not any(words in block for words in OTHERS)]
    alone, start, export, *rest = blocks
    for name in ("any.whl", "generic.whl", "tuned.whl"):
        shutil.copy(sample_wheel, tmp_path / name)
    machines = (ROOT / "docs/machines-and-matrices.md").read_text()
    profile, matrix = re.findall(r"```toml\n(.*?)```", machines, re.DOTALL)
    for name, text in {"node7.toml": profile, "laptop.toml": profile, "matrix.toml": matrix, "python312.diff": PATCH,
                       "cuda-headers.diff": PATCH, "ours.diff": PATCH,
                       "build.log": "gcc: fatal error: Killed signal terminated program cc1plus\n"}.items():
        (tmp_path / name).write_text(text)
    environment = clean_environment(tmp_path, PATH=f"{BIN}:{fetched('grpcurl')}/bin:/usr/bin:/bin")

    def shell(script):
        return run(["bash", "-exc", script], env=environment, cwd=tmp_path)

    def daemon(name, line):
        started = Daemon(["bash", "-c", f"exec {line.strip()}"], tmp_path / f"{name}.log", environment)
        stack.callback(started.stop)

    shell(alone)
    with contextlib.ExitStack() as stack:
        daemon("coordinator", start)
        daemon("worker", "wheelfarm-worker --join --name node7 <~/farm/join-command")
        assert len(rest) > 12
        failures = []
        for block in rest:
            try:
                shell(export + block)
            except AssertionError as failure:
                failures.append(f"{block}{str(failure)[-600:]}")
        assert not failures, "\n\n".join(failures)
