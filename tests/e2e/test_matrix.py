"""submit -f."""

import pytest
from harness import one_line

MATRIX = """
tf = [2.10, "v2.12"]
python = [3.10, "cp311"]
cuda = ["none", 11.2]
caps = "T4, A100"
feature = ["gcp=off", "xla=off,tensorrt=on"]

[[exclude]]
tf = "2.10.1"
python = "3.11"
"""


def write(farm, text, encoding="utf-8"):
    (farm.home / "matrix.toml").write_bytes(text.encode(encoding))
    return "matrix.toml"


def test_a_dry_run_gives_each_cells_verdict_with_or_without_a_farm(farm):
    matrix = MATRIX.replace('"2.10.1"', '"r2.10"')
    dry = farm.json("submit", "--dry-run", "-f", write(farm, matrix))
    assert [(cell["title"], cell["verdict"]) for cell in dry["cells"]] == [
        ("--tf 2.10 --cuda none --python 3.10", "accept"),
        ("--tf 2.10 --cuda 11.2 --python 3.10", "warn"),
        ("--tf v2.12 --cuda none --python 3.10", "accept"),
        ("--tf v2.12 --cuda none --python cp311", "accept"),
        ("--tf v2.12 --cuda 11.2 --python 3.10", "refuse"),
        ("--tf v2.12 --cuda 11.2 --python cp311", "refuse")]
    assert "unless a worker has TensorRT" in dry["cells"][1]["reasons"]
    assert "--cuda can be 11.3" in dry["cells"][-1]["reasons"]
    text = farm.cli("submit", "--dry-run", "-f", "matrix.toml").stdout
    for encoding in ("utf-8-sig", "utf-16"):
        saved = write(farm, matrix.replace("\n", "\r\n"), encoding)
        assert farm.cli("submit", "--dry-run", "-f", saved, WHEELFARM_COORDINATOR="").stdout == text
    assert farm.json("jobs")["jobs"] == []


def test_a_batch_has_one_status_that_outlives_the_coordinator(farm):
    submitted = farm.cli("submit", "-f", write(farm, MATRIX.replace('"2.10.1"', "2.10")))
    assert submitted.stdout.split() == ["1", "2", "3", "4"]
    assert submitted.stderr.count("refused: --tf v2.12 --cuda 11.2") == 2
    assert "wheelfarm status batch-1" in submitted.stderr
    spec = farm.job("2")["spec"]
    assert (spec["version"], spec["python"], spec["caps"]) == ("2.10.1", "3.10", ["sm_75", "compute_80"])
    assert spec["features"] == ["nccl", "tensorrt"]

    farm.cli("cancel", "2")
    farm.coordinator.kill()
    farm.start_coordinator()
    summary = farm.cli("status", "batch-1").stdout.splitlines()[-1]
    assert summary == "batch-1 waiting: 6 cells, 1 cancelled, 2 refused, 3 waiting"
    assert farm.json("cancel", "batch-1")["state"] == "CANCELLED"
    assert farm.json("jobs", "--state", "waiting")["jobs"] == []
    assert "there is no batch-2" in one_line(farm.cli("status", "batch-2", expect=2))


def test_files_are_found_beside_the_matrix_and_equal_cells_share_a_job(farm):
    (farm.home / "lab").mkdir()
    (farm.home / "lab/fix.diff").write_text("--- a/none\n+++ b/none\n@@ -1 +1 @@\n-old\n+new\n")
    (farm.home / "lab/m.toml").write_text('sample = true\nisa = ["No AVX", "none"]\npatch = [["fix.diff"], []]')
    farm.configure_with("exit 1")
    farm.start_worker("alpha")
    batch = farm.json("submit", "-f", "lab/m.toml")
    assert [cell["job_id"] for cell in batch["cells"]] == ["1", "2", "1", "2"]
    assert "there is no file b/none" in farm.finish("1")["failure"]
    farm.finish("2")
    assert farm.json("status", "batch-1")["state"] == "FAILED"


@pytest.mark.parametrize("text, status, says", [
    ("tf = [2.8]\npyton = [3.9]", 2, "line 2: unknown key 'pyton'"),
    ("tf = [2.8.1]", 2, 'with text in "quotes"'),
    ("tf = []", 2, "empty list"),
    ("tf = [2.8, 2.9]\npython = [3.9, 'latest']", 2, "cell --tf 2.8 --python latest: cannot read --python"),
    (MATRIX, 2, "line 9: tf is '2.10.1' in an exclusion, and in no cell"),
    ("tf = 2.8\n[[exclude]]", 2, "excludes every cell"),
    ("".join(f"{key} = {list(range(1000))}\n" for key in ("tf", "cuda", "python", "bazel")), 3, "limit of 1,000"),
], ids=["key", "unquoted", "empty", "value", "exclusion", "nothing left", "too many"])
def test_a_mistaken_matrix_submits_nothing(farm, text, status, says):
    assert says in one_line(farm.cli("submit", "-f", write(farm, text), expect=status))
    assert farm.json("jobs")["jobs"] == []
