#!/usr/bin/env bash
# Installs what the build needs, and makes the three Debian packages in build/packages/.
#
# usage: deploy/make_packages.sh [CMAKE_ARGUMENT...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

install_packages "${BUILD_PACKAGES[@]}" dpkg-dev file
# A build of its own, since the quick start's and the tests' are made to compile quickly.
cmake -B build-release -G Ninja --log-level=WARNING -DWHEELFARM_TESTS=OFF -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_CXX_FLAGS_RELEASE=-O2 "$@"
cmake --build build-release --parallel "$(compile_jobs)"
rm -rf build/packages
cpack --config build-release/CPackConfig.cmake -B build/packages
rm -rf build/packages/_CPack_Packages
