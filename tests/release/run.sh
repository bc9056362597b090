#!/usr/bin/env bash
# Builds the last release from git's history, and runs its command and its worker against today's coordinator.
#
# usage: tests/release/run.sh [ARCHIVE]      with ARCHIVE, also makes a fixture of what that release stores
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
release=9a7a86202bfe3838a2cdbc317c0b421f32c8de4e
source=build-last-release

if [[ ! -d $source ]]; then
  mkdir "$source"
  git archive "$release" | tar --extract -C "$source"
fi
cmake -S "$source" -B "$source/build" -G Ninja -DWHEELFARM_TESTS=OFF -DCMAKE_BUILD_TYPE=None --log-level=WARNING
cmake --build "$source/build"
(($# == 0)) || bwrap --dev-bind / / --unshare-net tests/release/make_fixture.py "$source" "$1"
WHEELFARM_LAST_RELEASE=$PWD/$source tests/run.sh -k promises
