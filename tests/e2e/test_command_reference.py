"""docs/commands.md is what docs/make_commands.py makes from the command's --help."""

import difflib

import pytest

from harness import BIN, PYTHON, ROOT, clean_environment, run

REMAKE = "docs/make_commands.py build/bin/wheelfarm > docs/commands.md"


def test_the_command_reference_is_up_to_date(tmp_path):
    made = run([PYTHON, ROOT / "docs/make_commands.py", BIN / "wheelfarm"], env=clean_environment(tmp_path)).stdout
    page = (ROOT / "docs/commands.md").read_text()
    if page != made:
        difference = difflib.unified_diff(page.splitlines(True), made.splitlines(True), "docs/commands.md", "--help")
        pytest.fail(f"docs/commands.md differs from the command's --help. To make it anew, run:\n\n    {REMAKE}\n\n"
                    + "".join(difference), pytrace=False)
