#!/usr/bin/env bash
# Installs what the tests need, builds, and runs the unit tests, 300 seeds of the simulation and the core end-to-end ones.
#
# usage: tests/run.sh [--all] [PYTEST_ARGUMENT...]      --all adds the slow tests
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

# timed PHASE: says how long it is since the last call.
timed() {
  echo "time: $SECONDS s for $1"
  SECONDS=0
}

scope=
selection=(-m 'not slow')
if [[ ${1:-} == --all ]]; then
  scope=--all
  selection=()
  shift
fi
export WHEELFARM_TEST_FIXTURES=${WHEELFARM_TEST_FIXTURES:-${XDG_CACHE_HOME:-$HOME/.cache}/wheelfarm-tests}

install_packages "${BUILD_PACKAGES[@]}" "${WORKER_PACKAGES[@]}" clang libgmock-dev libgtest-dev iproute2 \
  chromium chromium-driver prometheus python3-grpcio python3-protobuf python3-pytest python3-selenium \
  slurm-client slurmctld slurmd curl libfaketime patchelf python3-pip rsync xxd
[[ -z $scope ]] || install_packages buildah docker-registry dpkg-dev file mmdebstrap nginx-light systemd-container
timed "installing packages"
tests/fixtures.sh "$WHEELFARM_TEST_FIXTURES" "$scope"
timed "fetching fixtures"
[[ -f build/CMakeCache.txt ]] || export CMAKE_GENERATOR=Ninja
cmake -B build -DWHEELFARM_TESTS=ON -DWHEELFARM_WERROR=ON --log-level=WARNING
cmake --build build --parallel "$(compile_jobs)"
timed compiling
# What a rehearsal downloads depends on its plan, so this comes after the build.
if command -v micromamba >/dev/null; then
  xargs tests/rehearsal/rehearse.py --fetch-only --fixtures "$WHEELFARM_TEST_FIXTURES/rehearsals" <tests/rehearsal/in_ci.txt
fi
timed "fetching the rehearsals"

# Only a loopback, so that Bazel, pip and TensorFlow can reach nothing.
offline=(bwrap --dev-bind / / --unshare-net --die-with-parent)
"${offline[@]}" build/bin/wheelfarm-unit-tests --gtest_brief=1
"${offline[@]}" build/bin/wheelfarm-simulation 300 | tail -n 1
timed "the unit tests and the simulation"
pytest=("${offline[@]}" /usr/bin/python3 -B -m pytest "${selection[@]}")
if (($# > 0)); then
  "${pytest[@]}" tests/e2e "$@"
  exit
fi
# One run leaves a core idle for much of its time, so two share the files. Each has a network of its own.
rm -rf build/claims
mkdir build/claims
shard=(env PYTHONPATH=tests/e2e "${pytest[@]}" -p shards --claims=build/claims --durations=10 tests/e2e)
"${shard[@]}" >build/second-shard.log 2>&1 &
second=$!
status=0
"${shard[@]}" || status=$?
wait "$second" || status=$?
cat build/second-shard.log
timed "the end-to-end tests"
exit "$status"
