#!/usr/bin/env bash
# Installs what the build needs, and makes the archive, the Python wheel and the Debian packages in build/packages/.
#
# usage: deploy/make_packages.sh [--wheel] [CMAKE_ARGUMENT...]      --wheel makes only the wheel
# CMAKE_FLAGS may hold more arguments for CMake.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

formats=(archive wheel debian)
if [[ ${1:-} == --wheel ]]; then
  formats=(wheel)
  shift
fi
require_system_that_can_compile
install_packages "${BUILD_PACKAGES[@]}" "${HELPER_PACKAGES[@]}" python3
read -ra flags <<<"${CMAKE_FLAGS:-}"
# A build of its own, since the quick start's and the tests' are made to compile quickly.
cmake -B build-release -G Ninja --log-level=WARNING -DWHEELFARM_TESTS=OFF -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_CXX_FLAGS_RELEASE=-O2 "${flags[@]}" "$@"
cmake --build build-release --parallel "$(compile_jobs)"
[[ ${formats[*]} == wheel ]] || rm -rf build/packages
rm -f build/packages/*.whl
/usr/bin/python3 -B deploy/packaging/pack.py build-release build/packages "${formats[@]}"
