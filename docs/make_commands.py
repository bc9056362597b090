#!/usr/bin/python3
"""Prints the command reference, made from the --help of each wheelfarm command.

usage: docs/make_commands.py build/bin/wheelfarm > docs/commands.md
"""

import argparse
import dataclasses
import re
import subprocess
import textwrap
from collections.abc import Iterator

WIDTH = 120
DESCRIPTION_COLUMN = 30  # Where --help starts the description of a flag.

INTRODUCTION = """\
# Command reference

Every `wheelfarm` command, with its arguments and flags. `wheelfarm COMMAND --help` prints the same text.
[Building wheels](building.md) explains the values that a request can have, and [Configuration](configuration.md)
covers the coordinator and the worker.

<!-- Do not edit. To make this page anew: docs/make_commands.py build/bin/wheelfarm > docs/commands.md -->"""

# A group holds the flags that its two commands have in common and that no earlier group holds. The page lists each
# group once, and a command that takes a whole group links to it.
EVERY_COMMAND = "Flags of every command"
GROUPS = {
    EVERY_COMMAND: ("workers", "admin tokens"),
    "Version and hardware flags": ("build", "jobs"),
    "Customisation flags": ("build", "plan"),
    "Paging flags": ("jobs", "admin audit"),
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One argument, flag or subcommand, as --help lists it."""

    name: str
    description: str


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    usage: str
    entries: list[Entry]
    example: str


def read_section(help_text: str, title: str) -> list[Entry]:
    section = help_text.partition(f"\n{title}:\n")[2].partition("\n\n")[0]
    entries = []
    # A long name pushes its description onto the next line.
    for line, next_line in re.findall(rf"^(  \S.*)(?:\n {{{DESCRIPTION_COLUMN}}}(.*))?", section, re.MULTILINE):
        name, description = (line, next_line) if next_line else (line[:DESCRIPTION_COLUMN], line[DESCRIPTION_COLUMN:])
        entries.append(Entry(name.strip(), description.strip()))
    return entries


def read_line(help_text: str, label: str) -> str:
    return help_text.partition(f"\n{label}: ")[2].partition("\n")[0]


def read_commands(program: str, *words: str) -> Iterator[Command]:
    """Yields each command under `words` that has no subcommands, in the order of --help."""
    text = subprocess.run([program, *words, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout
    subcommands = read_section(text, "Subcommands")
    for subcommand in subcommands:
        yield from read_commands(program, *words, subcommand.name)
    if not subcommands:
        entries = read_section(text, "Positionals") + read_section(text, "Options")
        yield Command(" ".join(words), text.partition("\n")[0], read_line(text, "Usage"), entries,
                      read_line(text, "Example"))


def find_groups(commands: list[Command]) -> dict[str, list[Entry]]:
    entries = {command.name: command.entries for command in commands}
    groups: dict[str, list[Entry]] = {}
    for title, (first, second) in GROUPS.items():
        taken = {entry for group in groups.values() for entry in group}
        groups[title] = [entry for entry in entries[first] if entry in entries[second] and entry not in taken]
    return groups


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def quote_flags(text: str) -> str:
    return re.sub(r"(?<!\S)--[\w=-]+", r"`\g<0>`", text)


def format_entry(entry: Entry) -> str:
    """Turns the argument parser's annotations, such as "Excludes:", into sentences."""
    name, _, excluded = entry.name.partition(" Excludes: ")
    sentences = [entry.description]
    if limits := re.search(r":INT in \[(\d+) - (\d+)\]", name):
        name = name.replace(limits[0], "")
        sentences.append(f"From {limits[1]} to {limits[2]}")
    if name.startswith("-") and name.endswith(" REQUIRED"):
        sentences.append("Required")
    if excluded:
        sentences.append("Not with " + " or ".join(excluded.split()))
    description = quote_flags(". ".join(sentences))
    return wrap(f"- `{name.removesuffix(' REQUIRED').replace(',-', ', -')}`: {description}.", "  ")


def format_link(title: str) -> str:
    return f"[{title.lower()}](#{title.lower().replace(' ', '-')})"


def format_command(command: Command, groups: dict[str, list[Entry]]) -> Iterator[str]:
    titles = [title for title, group in groups.items() if set(group) <= set(command.entries)]
    shared = {entry for title in titles for entry in groups[title]}
    items = [format_entry(entry) for entry in command.entries if entry not in shared]
    items += [f"- The {format_link(title)}." for title in titles if title != EVERY_COMMAND]
    yield f"### {command.name}"
    yield wrap(quote_flags(command.summary) + ".")
    yield f"```sh\n{command.usage}\n```"
    if items:
        yield "\n".join(items)
    yield f"Example: `{command.example}`"


def format_page(commands: list[Command]) -> Iterator[str]:
    """Yields the page's paragraphs."""
    groups = find_groups(commands)
    yield INTRODUCTION
    yield "## Shared flags"
    yield "A flag or an argument that is followed by `...` can take several values."
    for title, group in groups.items():
        yield f"### {title}"
        yield "\n".join(map(format_entry, group))
    for heading, is_admin in (("Commands for everyone", False), ("Commands for administrators", True)):
        yield f"## {heading}"
        for command in commands:
            if command.name.startswith("admin ") == is_admin:
                yield from format_command(command, groups)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints docs/commands.md.")
    parser.add_argument("program", help="the path of the built wheelfarm command")
    print("\n\n".join(format_page(list(read_commands(parser.parse_args().program)))))


if __name__ == "__main__":
    main()
