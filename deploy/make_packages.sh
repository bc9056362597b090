#!/usr/bin/env bash
# Installs what the build needs, and makes the three Debian packages in build/packages/.
#
# usage: deploy/make_packages.sh [CMAKE_ARGUMENT...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh

install_packages "${BUILD_PACKAGES[@]}" dpkg-dev file
[[ -f build/CMakeCache.txt ]] || set -- -G Ninja -DWHEELFARM_TESTS=OFF "$@"
cmake -B build --log-level=WARNING "$@"
cmake --build build --parallel "$(compile_jobs)"
rm -rf build/packages
cpack --config build/CPackConfig.cmake
rm -rf build/packages/_CPack_Packages
