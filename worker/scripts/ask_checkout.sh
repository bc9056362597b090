#!/bin/sh
# Run in a source tree. Prints what the plan depends on and the catalog can only guess.

set -e
# matches EXPRESSION FILE...: what sed prints of those of the files that exist, on one line.
matches() {
  expression=$1
  shift
  for file; do [ ! -f "$file" ] || sed -nE "$expression" "$file" || exit 1; done >/tmp/matches
  sort -u -o /tmp/matches /tmp/matches && paste -sd' ' /tmp/matches
}
targets=$(matches 's/^ *name = "(wheel|build_pip_package)",.*/\1/p' tensorflow/tools/pip_package/BUILD)
configs=$(matches 's/^(build|common):([^ ]+) .*/\2/p' .bazelrc tools/bazel.rc)
bazel=$(matches '1{s/[[:space:]]//g;p}' .bazelversion)
printf 'packaging targets: %s\nconfigs: %s\nbazel: %s\n' "$targets" "$configs" "$bazel"
python -B "${0%/*}/read_requirements.py" 2>/dev/null || true # Then the dependencies are checked only after the build.
