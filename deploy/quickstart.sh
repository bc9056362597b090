#!/usr/bin/env bash
# Installs what Wheelfarm needs from Debian's or Ubuntu's packages, builds it, and makes a verified wheel.
#
# usage: deploy/quickstart.sh [SPEC]
# SPEC is that of `wheelfarm build`. Without one it builds the sample, with CUDA if nvcc is installed.
# CMAKE_FLAGS may hold more arguments for the first run of CMake.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
# shellcheck source=deploy/packages.sh
source "$root/deploy/packages.sh"

require_system_that_can_compile
install_packages "${BUILD_PACKAGES[@]}" "${WORKER_PACKAGES[@]}"
if ((EUID != 0)) && grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns &&
  ! grep -qsF "\"$root/build/bin/wheelfarm-worker\"" /etc/apparmor.d/wheelfarm-worker*; then
  sudo "$root/deploy/apparmor/allow_worker.sh" "$root/build/bin/wheelfarm-worker"
fi
if [[ ! -f $root/build/build.ninja && ! -f $root/build/Makefile ]]; then
  read -ra flags <<<"${CMAKE_FLAGS:-}"
  cmake -S "$root" -B "$root/build" -G Ninja -DWHEELFARM_TESTS=OFF --log-level=WARNING "${flags[@]}" >&2
fi
cmake --build "$root/build" --parallel "$(compile_jobs)" --target wheelfarm wheelfarm-coordinator wheelfarm-worker >&2

spec=("$@")
if (($# == 0)); then
  spec=(--sample)
  if grep -qw avx2 /proc/cpuinfo && grep -qw fma /proc/cpuinfo; then spec+=(--isa 'avx2,fma'); fi
  nvcc=/usr/local/cuda/bin/nvcc
  [[ -x $nvcc ]] || nvcc=$(command -v nvcc || true)
  if [[ -n $nvcc ]]; then
    spec+=(--cuda "$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')" --caps '7.5,8.6')
  fi
fi
echo "Running: wheelfarm build ${spec[*]}" >&2
exec "$root/build/bin/wheelfarm" build "${spec[@]}"
