"""Makes git repositories for the stand-in server."""

from harness import clean_environment, run


def git(directory, *words):
    argv = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", directory, *words]
    return run(argv, env=clean_environment(directory)).stdout.strip()


def commit(directory):
    git(directory, "init", "--initial-branch=main")
    git(directory, "add", ".")
    git(directory, "commit", "-m", "a change")
    return git(directory, "rev-parse", "HEAD")
