#!/bin/sh
# Runs in a toolchain's sandbox and prints KEY=VALUE lines: where each part is, its version, and a fingerprint.
# PYTHON, BAZEL, GCC, CLANG, CUDA, CUDNN, NCCL, TENSORRT and MPI hold the configured paths; empty ones are looked for.
# A line "problem=..." means that a configured part does not work.

# found KEY CONFIGURED PATH VERSION
found() {
  if [ -n "$4" ]; then
    printf '%s_path=%s\n%s=%s\n' "$1" "$3" "$1" "$4"
  elif [ -n "$2" ]; then
    printf 'problem=%s = "%s" does not work in the sandbox; correct the path, or add what it needs to mounts\n' "$1" "$2"
  fi
}

first_version() { grep -oE '[0-9]+\.[0-9]+(\.[0-9]+)?' | head -n 1; }

python=${PYTHON:-$(command -v python3)}
python_version=$("$python" -c 'import sys; print("%d.%d.%d" % sys.version_info[:3])' 2>/dev/null)
found python "$PYTHON" "$python" "$python_version"
if "$python" -c 'import ensurepip, venv' 2>/dev/null; then
  echo venv_module=venv
elif "$python" -c 'import virtualenv' 2>/dev/null; then
  echo venv_module=virtualenv
fi

# `bazel` is often a script that picks a version from .bazelversion. The spec decides that, so call the real one.
bazel=${BAZEL:-$(command -v bazel)}
if [ "$(head -c 2 "$bazel" 2>/dev/null)" = '#!' ]; then
  for real in "$(readlink -f "$bazel")"-real "$bazel"-[0-9]*; do
    if [ -x "$real" ]; then
      bazel=$real
      break
    fi
  done
fi
bazel_version=$("$bazel" --version 2>/dev/null | grep '^bazel ' | first_version)
if [ -z "$bazel_version" ] && [ -x "$bazel" ]; then
  # Debian's build does not know its own version, and old releases have no --version.
  package=$(dpkg-query --search "$bazel" 2>/dev/null | cut -d: -f1)
  bazel_version=$({ dpkg-query --show --showformat='${Version}' "${package:-none}" ||
    "$bazel" --batch version | grep '^Build label'; } 2>/dev/null | first_version)
fi
found bazel "$BAZEL" "$bazel" "$bazel_version"

gcc=${GCC:-$(command -v gcc)}
found gcc "$GCC" "$gcc" "$("$gcc" -dumpfullversion -dumpversion 2>/dev/null | first_version)"
clang=${CLANG:-$(command -v clang)}
clang=$(readlink -f "$clang" 2>/dev/null) # Bazel rejects the headers of a clang that it reached through a link.
found clang "$CLANG" "$clang" "$("$clang" --version 2>/dev/null | first_version)"

# So too for CUDA's.
cuda=$(readlink -f "${CUDA:-/usr/local/cuda}")
cuda_version=$("$cuda/bin/nvcc" --version 2>/dev/null | grep release | first_version)
found cuda "$CUDA" "$cuda" "$cuda_version"

# library KEY CONFIGURED MACROS HEADER...: looks in the toolkit and the system, and reads the version from the macros.
library() {
  key=$1 configured=$2 macros=$3
  shift 3
  for prefix in "${configured:-$cuda}" "${configured:-/usr}" "${configured:-/usr/lib/x86_64-linux-gnu/openmpi}"; do
    version=$(for header; do cat "$prefix/include/$header" "$prefix/include/x86_64-linux-gnu/$header"; done 2>/dev/null |
      sed -nE "s/^#define +($macros)[[:space:]]+([0-9]+).*/\\2/p" | head -n 3 | paste -sd.)
    [ -n "$version" ] && libraries="$libraries$prefix/include
" && break
  done
  found "$key" "$configured" "$prefix" "$version"
}

libraries=
library cudnn "$CUDNN" 'CUDNN_MAJOR|CUDNN_MINOR|CUDNN_PATCHLEVEL' cudnn_version.h cudnn.h
library nccl "$NCCL" 'NCCL_MAJOR|NCCL_MINOR|NCCL_PATCH' nccl.h
library tensorrt "$TENSORRT" 'NV_TENSORRT_MAJOR|NV_TENSORRT_MINOR|NV_TENSORRT_PATCH' NvInferVersion.h NvInfer.h
library mpi "$MPI" 'MPI_VERSION|MPI_SUBVERSION' mpi.h

echo "real_gcc_path=$(readlink -f "$gcc")"
# That of the headers, since a compiler may bring its own, older than the system's.
echo "glibc=$(printf '#include <features.h>\n__GLIBC__ __GLIBC_MINOR__\n' | "${gcc:-$clang}" -E -P - 2>/dev/null |
  tail -n 1 | tr -s ' ' . | first_version)"

# Bazel's keys cover neither the compiler nor the system's headers. Programs count by contents. Headers are too many
# for that and count by size and time, which package managers keep the same on every machine.
programs() {
  printf '%s\n' "$python" "$bazel" "$gcc" "$clang"
  for part in cc1plus as ld; do command -v "$("$gcc" -print-prog-name=$part)"; done
  "$gcc" -print-file-name=libstdc++.so
  [ -z "$cuda_version" ] || printf '%s\n' "$cuda/bin/nvcc" "$cuda/bin/ptxas" "$cuda/nvvm/bin/cicc"
}
header_directories() {
  for compiler in "$gcc" "$clang"; do "$compiler" -E -Wp,-v -x c++ /dev/null 2>&1 >/dev/null | sed -n 's|^ /|/|p'; done
  "$python" -c 'import sysconfig; print(sysconfig.get_path("include"))'
  [ -z "$cuda_version" ] || echo "$cuda/include"
  printf %s "$libraries"
}
fingerprint=$({
  programs | tr '\n' '\0' | xargs -0 sha256sum
  "$clang" --version
  header_directories | sort -u | while read -r directory; do
    find -L "$directory" -type f -printf '%p %s %Ts\n' | LC_ALL=C sort
  done
} 2>/dev/null | sha256sum)
echo "fingerprint=${fingerprint%% *}"
