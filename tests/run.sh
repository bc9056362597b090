#!/usr/bin/env bash
# Installs what the tests need, builds, and runs the unit tests, 300 seeds of the simulation and the core end-to-end ones.
# Parts that can overlap run in the background, each with its log in build/test-logs, which is printed when it ends.
#
# usage: tests/run.sh [--all] [PYTEST_ARGUMENT...]      --all adds the slow tests
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

# A shard waits for timeouts during part of its time, so two cores need three.
shards=3
logs=build/test-logs
declare -A pids
failed=()

# timed PHASE: prints the time since the last call.
timed() {
  echo "time: $SECONDS s for $1"
  SECONDS=0
}

# start PART COMMAND...: runs the command in the background.
start() {
  (
    trap - INT # Otherwise a background command ignores Ctrl-C.
    SECONDS=0
    part=$1
    trap 'timed "$part"' EXIT
    "${@:2}"
  ) >"$logs/$1.log" 2>&1 &
  pids[$1]=$!
}

# finish PART...: waits for each part, prints its log, and records whether it failed.
finish() {
  local part
  for part; do
    wait "${pids[$part]}" || failed+=("$part")
    echo "==== $part"
    cat "$logs/$part.log"
  done
}

exit_if_failed() {
  ((${#failed[@]} > 0)) || return 0
  echo "FAILED: ${failed[*]}; the logs are above, and in $logs" >&2
  exit 1
}

fetch_rehearsals() {
  command -v micromamba >/dev/null || return 0
  cat tests/rehearsal/in_ci.txt ${scope:+tests/rehearsal/slow.txt} |
    xargs tests/rehearsal/rehearse.py --fetch-only --fixtures "$WHEELFARM_TEST_FIXTURES/rehearsals"
}

# Runs a command with only a loopback, so that Bazel, pip and TensorFlow can reach nothing.
offline() { bwrap --dev-bind / / --unshare-net --die-with-parent "$@"; }

simulate() { offline build/bin/wheelfarm-simulation 300 | tail -n 1; }

run_pytest() { offline /usr/bin/python3 -B -m pytest "${selection[@]}" tests/e2e "$@"; }

# Each shard has a network of its own, so their ports and addresses cannot collide.
run_shard() { PYTHONPATH=tests/e2e run_pytest -p shards --shared="$PWD/build/test-shards" --durations=10; }

scope=
selection=(-m 'not slow')
if [[ ${1:-} == --all ]]; then
  scope=--all
  selection=()
  shift
fi
export WHEELFARM_TEST_FIXTURES=${WHEELFARM_TEST_FIXTURES:-${XDG_CACHE_HOME:-$HOME/.cache}/wheelfarm-tests}
rm -rf "$logs" build/test-shards
mkdir -p "$logs" build/test-shards
trap wait EXIT # A failed build must not leave an installation half done, or still running.

# Only one apt can run at a time. What the build and tests/fixtures.sh need comes first, and the rest overlaps the build.
install_packages "${BUILD_PACKAGES[@]}" libgmock-dev libgtest-dev
[[ -z $scope ]] || install_packages "${WORKER_PACKAGES[@]}" buildah docker-compose docker-registry mmdebstrap \
  nginx-light systemd-container
timed "installing the build's packages"
start test-packages install_packages "${WORKER_PACKAGES[@]}" clang iproute2 \
  chromium chromium-driver prometheus python3-grpcio python3-protobuf python3-pytest python3-selenium \
  slurm-client slurmctld slurmd bindfs curl fish libfaketime mypy patchelf python3-pip rsync xxd zsh
start fixtures tests/fixtures.sh "$WHEELFARM_TEST_FIXTURES" "$scope"

# What a rehearsal downloads depends on its plan, so the command that makes plans is built first.
[[ -f build/CMakeCache.txt ]] || export CMAKE_GENERATOR=Ninja
cmake -B build -DWHEELFARM_TESTS=ON -DWHEELFARM_WERROR=ON --log-level=WARNING
cmake --build build --parallel "$(compile_jobs)" --target wheelfarm
finish test-packages
exit_if_failed
start rehearsal-downloads fetch_rehearsals
cmake --build build --parallel "$(compile_jobs)"
timed compiling

start unit-tests offline build/bin/wheelfarm-unit-tests --gtest_brief=1
start simulation simulate
finish fixtures rehearsal-downloads
exit_if_failed
timed "waiting for downloads"

if (($# > 0)); then
  finish unit-tests simulation
  exit_if_failed
  run_pytest "$@"
  exit
fi
# The last shard starts when the unit tests have ended, so that the cores are not overloaded.
for ((shard = 1; shard < shards; shard++)); do start "shard-$shard" run_shard; done
finish unit-tests simulation
start "shard-$shards" run_shard
for ((shard = 1; shard <= shards; shard++)); do finish "shard-$shard"; done
timed "all the tests"
exit_if_failed
