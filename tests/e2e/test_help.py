"""Help, suggestions, man pages and completion."""

import re

import pytest

from harness import BIN, clean_environment, one_line, require_program, run


def commands(*words):
    text = run([BIN / words[0], *words[1:], "--help"]).stdout
    yield words, text
    for name in re.findall(r"^  ([a-z-]+) ", text.partition("Subcommands:")[2], re.M):
        yield from commands(*words, name)


def test_every_command_has_an_example_that_it_understands_and_a_man_page():
    found = [*commands("wheelfarm"), *commands("wheelfarm-coordinator"), *commands("wheelfarm-worker")]
    assert len(found) > 30
    for words, text in found:
        example = re.search(r"^Example: ((?:.*\\\n)*.*)", text, re.M)[1]
        assert example.startswith(" ".join(words) + " ") or example == " ".join(words)
        flags = set(re.findall(r"--[a-z-]+", text.partition("Example:")[0]))
        if "Subcommands:" not in text:
            assert set(re.findall(r"--[a-z-]+", example)) <= flags, words
        page = (BIN.parent / f"deploy/man1/{'-'.join(words)}.1").read_text().replace("\\-", "-")
        assert all(flag in page for flag in flags) and ".SH EXAMPLES" in page, words


@pytest.mark.parametrize("words, advice", [
    ("wheelfarm bulid --sample", "did you mean build?"),
    ("wheelfarm log 1", "did you mean logs?"),
    ("wheelfarm --json Staus 1", "did you mean status?"),
    ("wheelfarm fsck", "did you mean admin fsck?"),
    ("wheelfarm admin tokn alice", "did you mean token?"),
    ("wheelfarm admin", "a command is needed; give one of purge"),
    ("wheelfarm xyzzy", "give one of build"),
    ("wheelfarm build --pyhton=3.10", "did you mean --python?"),
    ("wheelfarm plan -tf 2.15", "did you mean --tf?"),
    ("wheelfarm-coordinator --stat x", "did you mean --state?"),
    ("wheelfarm-worker --tokenfile x", "did you mean --token-file?"),
])
def test_a_typo_gets_a_suggestion(tmp_path, words, advice):
    program, *rest = words.split()
    assert advice in one_line(run([BIN / program, *rest], 2, env=clean_environment(tmp_path)))


# Each script prints what its shell offers for the line in TYPED. zsh completes only at a terminal.
COMPLETE_IN = {
    "bash": """source <(wheelfarm completion bash); read -ra COMP_WORDS <<<"$TYPED"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _wheelfarm; printf '%s\\n' "${COMPREPLY[@]}" """,
    "fish": "wheelfarm completion fish | source; complete --do-complete $TYPED | cut -f 1",
    "zsh": r"""zmodload zsh/zpty; zpty shell zsh -f -i
        zpty -w shell 'autoload compinit; compinit -uD; source <(wheelfarm completion zsh); comppostfuncs=(exit)'
        zpty -w shell 'compadd() { builtin compadd -O m "$@"; print -l -- $m >>offered; builtin compadd "$@" }'
        zpty -wn shell "$TYPED"$'\t'; while zpty -r shell line; do :; done; sort -u offered""",
}


@pytest.mark.parametrize("shell", COMPLETE_IN)
@pytest.mark.parametrize("typed, offered", [
    ("wheelfarm re", "retry rebuild"),
    ("wheelfarm --json admin to", "token tokens"),
    ("wheelfarm build --sample --to", "--toolchain --toolchain-patch"),
    ("wheelfarm admin token alice --role s", "submitter"),
    ("wheelfarm get x --o", "--output"),
    ("wheelfarm --coordinator admin wa", "wait"),
    ("wheelfarm-worker --sc", "--scratch"),
])
def test_completion(tmp_path, shell, typed, offered):
    require_program(shell)
    environment = clean_environment(tmp_path, PATH=f"{BIN}:/usr/bin", TYPED=typed, TERM="dumb")
    printed = run([shell, "-c", COMPLETE_IN[shell]], env=environment, cwd=tmp_path).stdout
    assert sorted(printed.split()) == sorted(offered.split())


@pytest.mark.parametrize("shell", ["fish", "zsh"])
def test_completion_offers_files_where_there_is_no_other_choice(tmp_path, shell):
    require_program(shell)
    (tmp_path / "ours.diff").touch()
    environment = clean_environment(tmp_path, PATH=f"{BIN}:/usr/bin", TYPED="wheelfarm build --patch ou", TERM="dumb")
    assert run([shell, "-c", COMPLETE_IN[shell]], env=environment, cwd=tmp_path).stdout.split() == ["ours.diff"]
