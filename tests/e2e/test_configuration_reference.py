"""docs/configuration.md lists exactly the keys, flags and variables that the programs accept."""

import re

import pytest

from harness import BIN, ROOT, clean_environment, one_line, run

COORDINATOR = "The coordinator's config"
WORKER = "The worker's config"
COMMAND = "The wheelfarm command"
# The program, the page's section, the TOML table, and what else the file needs for every key to be accepted.
TABLES = [
    ("wheelfarm", COMMAND, "", ""),
    ("wheelfarm-coordinator", COORDINATOR, "", 'external_cache = "http://cache.lab.example"'),
    ("wheelfarm-coordinator", COORDINATOR, "[webhook]", ""),
    ("wheelfarm-coordinator", COORDINATOR, "[cluster]", 'url = "grpc://lab:1"\nproperties = ["image={fingerprint}"]'),
    ("wheelfarm-coordinator", COORDINATOR, "[slurm]", ""),
    ("wheelfarm-worker", WORKER, "", ""),
    ("wheelfarm-worker", WORKER, "[[mirror]]", ""),
    ("wheelfarm-worker", WORKER, "[[toolchain]]", ""),
]


def documented(section, column, table=""):
    """The names in the first cells of a section's tables whose first column has the heading `column`.

    Rows under a subheading such as "[slurm]" belong to that TOML table, and the table's name is a top-level key.
    """
    text = (ROOT / "docs/configuration.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    names, current_table = [], ""
    for block in text.strip().split("\n\n"):
        if block.startswith("### "):
            current_table = block[4:] if block.startswith("### [") else ""
            if current_table and not table:
                names.append(current_table.strip("[]"))
        elif block.startswith(f"| {column} |") and current_table == table:
            names += [name for row in block.splitlines() for name in re.findall(r"`([\w-]+)[^`]*`", row.split("|")[1])]
    return sorted(names)


@pytest.mark.parametrize("program, section, table, needed", TABLES, ids=[row[0] + row[2] for row in TABLES])
def test_the_keys_are_those_that_the_program_accepts(tmp_path, program, section, table, needed):
    config = tmp_path / "config.toml"
    config.write_text(f"{table}\n{needed}\nno_such_key = 1\n")
    words = ["jobs"] if program == "wheelfarm" else ["--state", tmp_path / "state", "--config", config]

    refusal = run([BIN / program, *words], expect=2, env=clean_environment(tmp_path, WHEELFARM_CONFIG=str(config)))

    accepted = one_line(refusal).split("unknown key 'no_such_key'; the keys here are ")[1].strip().split(", ")
    assert documented(section, "Key", table) == sorted(accepted)


def test_every_documented_table_is_compared():
    headings = re.findall(r"^### (\[.*)", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert sorted(headings) == sorted(table for _, _, table, _ in TABLES if table)


@pytest.mark.parametrize("daemon", ["coordinator", "worker"])
def test_the_flags_are_those_in_the_daemons_help(tmp_path, daemon):
    printed = run([BIN / f"wheelfarm-{daemon}", "--help"], env=clean_environment(tmp_path)).stdout
    accepted = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", printed, re.MULTILINE)) - {"--help", "--version"}
    assert documented(f"The {daemon}'s flags", "Flag") == sorted(accepted)


def test_the_variables_are_those_named_in_the_command():
    named = set(re.findall(rb"WHEELFARM_[A-Z_]+", (BIN / "wheelfarm").read_bytes()))
    assert documented(COMMAND, "Variable") == sorted(name.decode() for name in named)
