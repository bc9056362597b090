#!/usr/bin/env bash
# Builds everything with a sanitizer, and runs the unit tests, the simulation, and the end-to-end tests that have the
# most threads, kills and strange input. It fails on any report from any process.
#
# usage: tests/sanitize/run.sh address|thread [PYTEST_ARGUMENT...]      after tests/run.sh; address includes UBSan
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

case ${1:-} in
  address) sanitizers=address,undefined ;;
  thread) sanitizers=thread ;;
  *) echo "usage: tests/sanitize/run.sh address|thread [PYTEST_ARGUMENT...]" >&2 && exit 2 ;;
esac
export WHEELFARM_TEST_BUILD=build-$1
shift
# TSan stops a worker to print gRPC's races, for longer than the two seconds that deregistering may take.
[[ $sanitizers != thread ]] || export PYTEST_ADDOPTS="-k 'not (its_worker_goes and shut)'"
(($# > 0)) || set -- tests/e2e/test_{roles,access,limits,queue,outages,kills,web_api}.py -m 'not slow'
cmake -G Ninja -B "$WHEELFARM_TEST_BUILD" -DWHEELFARM_SANITIZE="$sanitizers" --log-level=WARNING
cmake --build "$WHEELFARM_TEST_BUILD" --parallel "$(compile_jobs)" \
  --target wheelfarm wheelfarm-{coordinator,worker,unit-tests,simulation}

reports=$PWD/$WHEELFARM_TEST_BUILD/reports
rm -rf "$reports" && mkdir "$reports"
export ASAN_OPTIONS=log_path=$reports/address UBSAN_OPTIONS=log_path=$reports/undefined:print_stacktrace=1
# With a shorter history the earlier access may have no stack, and races.py could not tell whose it is.
export TSAN_OPTIONS=log_path=$reports/thread:exitcode=0:history_size=7:suppressions=$PWD/tests/sanitize/thread.supp
# Without it the mktime of libzip frees and copies the zone's name at each call, under a lock that TSan cannot see.
export TZ=UTC
export WHEELFARM_TEST_FIXTURES=${WHEELFARM_TEST_FIXTURES:-${XDG_CACHE_HOME:-$HOME/.cache}/wheelfarm-tests}
offline=(bwrap --dev-bind / / --unshare-net --die-with-parent)
status=0
# The excluded test measures memory, which a sanitizer does not release.
"${offline[@]}" "$WHEELFARM_TEST_BUILD/bin/wheelfarm-unit-tests" --gtest_brief=1 \
  --gtest_filter=-DiagnosisTest.KeepsLittleOfAHugeLog || status=1
"${offline[@]}" "$WHEELFARM_TEST_BUILD/bin/wheelfarm-simulation" 20 | tail -n 1 || status=1
"${offline[@]}" /usr/bin/python3 -B -m pytest "$@" || status=1
! grep -rH --exclude='thread.*' -e SUMMARY -e 'runtime error' "$reports" || status=1
/usr/bin/python3 -B tests/sanitize/races.py "$reports" || status=1
exit $status
