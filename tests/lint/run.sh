#!/usr/bin/env bash
# Checks formatting, lints and type-checks. clang-tidy needs the build that tests/run.sh leaves in build/.
#
# usage: tests/lint/run.sh [--quick|--tidy]      all but clang-tidy, or only that
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh
install_packages clang-format clang-tidy eslint flake8 mypy shellcheck

if [[ ${1:-} != --tidy ]]; then
  git ls-files -z '*.cc' '*.h' '*.cu' | xargs -0 clang-format --dry-run -Werror
  git ls-files -z '*.sh' '*.bash' 'deploy/debian/*/p*' .ci/run deploy/sample/configure tests/rehearsal/tree/configure |
    xargs -0 shellcheck --external-sources
  git ls-files -z '*.js' | NODE_PATH=/usr/share/nodejs xargs -0 /usr/bin/eslint --format unix
  git ls-files -z '*.py' | xargs -0 /usr/bin/python3 -m flake8
  # The sample's modules form a package only once Bazel has built it.
  git ls-files -z '*.py' ':!tests' ':!deploy/sample' | xargs -0 /usr/bin/python3 -m mypy --strict --cache-dir=build/mypy \
    --enable-incomplete-feature=Unpack
  if command -v micromamba >/dev/null; then
    actionlint=${XDG_CACHE_HOME:-$HOME/.cache}/wheelfarm-tests/actionlint
    [[ -x $actionlint/bin/actionlint ]] ||
      micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$actionlint" actionlint
    "$actionlint/bin/actionlint"
  fi
fi
if [[ ${1:-} != --quick ]]; then
  /usr/bin/python3 -B tests/lint/tidy.py build "${XDG_CACHE_HOME:-$HOME/.cache}/wheelfarm-tests/tidy"
fi
echo "time: $SECONDS s for linting"
