"""Runs commands as an unprivileged user of another Linux, which has only this test's loopback for a network."""

import os

from harness import TIMEOUT_SECONDS, run

USER_ID = 1234
BECOME_USER = (f"import os, sys; os.setgroups([]); os.setgid({USER_ID}); os.setuid({USER_ID}); "
               "os.execv('/bin/sh', ['sh', '-ec', sys.argv[1]])")


class OtherSystem:
    """`root` stays read-only. `etc` maps the names of more files in /etc to their text."""

    def __init__(self, root, directory, bazel, etc=()):
        self.home = directory / "ann"
        state = self.home / ".local/state/wheelfarm"
        state.mkdir(parents=True)
        # Where there is a network, the farm downloads Bazel by itself.
        (state / "worker.toml").write_text(f'[[toolchain]]\nname = "host"\nbazel = "{bazel}/bin/bazel"\n')
        for path in [self.home, *self.home.rglob("*")]:
            os.chown(path, USER_ID, USER_ID)
        run(["cp", "--archive", root / "etc", directory / "other-etc"])
        for name, text in {"passwd": f"ann:x:{USER_ID}:{USER_ID}::/home/ann:/bin/sh\n",
                           "hosts": "127.0.0.1 localhost\n", **dict(etc)}.items():
            (directory / "other-etc" / name).write_text(text)
        self.mounts = ["--ro-bind", directory / "other-etc", "/etc", "--dev", "/dev", "--bind", "/proc", "/proc",
                       "--perms", "1777", "--tmpfs", "/tmp", "--dir", "/home", "--bind", self.home, "/home/ann"]
        for path in (root / name for name in ("usr", "bin", "sbin", "lib", "lib64")):
            if path.is_symlink():
                self.mounts += ["--symlink", os.readlink(path), f"/{path.name}"]
            elif path.exists():
                self.mounts += ["--ro-bind", path, f"/{path.name}"]
        self.show(bazel, bazel)

    def show(self, path, as_path):
        for parent in reversed(type(path)(as_path).parents[:-1]):
            self.mounts += ["--dir", parent]
        self.mounts += ["--ro-bind", path, as_path]

    def command(self, script):
        return ["bwrap", *self.mounts, "--die-with-parent", "--clearenv", "--setenv", "HOME", "/home/ann", "--setenv",
                "PATH", "/usr/bin:/bin", "--chdir", "/home/ann", "python3", "-c", BECOME_USER, script]

    def sh(self, script, expect=0):
        result = run(self.command(script), expect, timeout=2 * TIMEOUT_SECONDS)
        return (result.stdout if expect == 0 else result.stderr).strip()
