#!/bin/sh
# Runs in a toolchain's sandbox and prints KEY=VALUE lines: where each part is, and its version.
# PYTHON, BAZEL, GCC, CLANG, CUDA, CUDNN, NCCL, TENSORRT and MPI hold the configured paths; empty ones are looked for,
# under PYTHON_VERSION, GCC_VERSION or CLANG_VERSION first. PARTS, unless it is empty, names the only ones wanted.
# A line "gcc_launcher=..." or "clang_launcher=..." is the script to call that compiler through.
# A line "problem=..." means that a configured part does not work.
# shellcheck disable=SC2153 # Those names are not misspelt.

# found KEY CONFIGURED PATH VERSION
found() {
  if [ -n "$4" ]; then
    printf '%s_path=%s\n%s=%s\n' "$1" "$3" "$1" "$4"
  elif [ -n "$2" ]; then
    printf 'problem=%s = "%s" does not work in the sandbox; correct the path, or add what it needs to mounts\n' "$1" "$2"
  fi
}

first_version() { grep -oE '[0-9]+\.[0-9]+(\.[0-9]+)?' | head -n 1; }

wanted() { case " ${PARTS:-$1} " in *" $1 "*) ;; *) return 1 ;; esac }

# locate CONFIGURED NAME...
locate() {
  [ -n "$1" ] && echo "$1" && return
  shift
  for name; do command -v "$name" && return; done
}

probe_python() {
  python=$(locate "$PYTHON" "python${PYTHON_VERSION:-3}" python3)
  answer=$("$python" -c '
import sys
print("%d.%d.%d" % sys.version_info[:3])
for modules in (["venv", "ensurepip"], ["virtualenv"]):
    try:
        print([__import__(name) for name in modules][0].__name__)
        break
    except ImportError:
        pass' 2>/dev/null)
  found python "$PYTHON" "$python" "$(echo "$answer" | sed -n 1p)"
  echo "venv_module=$(echo "$answer" | sed -n 2p)"
  # A Python that an administrator chose may be meant only for checking wheels.
  [ -n "$PYTHON" ] || "$python" -Sc '
import os, sysconfig
if not os.path.exists(sysconfig.get_config_var("INCLUDEPY") + "/Python.h"):
    print("python_lacks_headers=yes")' 2>/dev/null
}

# `bazel` is often a script that picks a version from .bazelversion. The spec decides that, so call the real one.
probe_bazel() {
  bazel=$(locate "$BAZEL" bazel)
  if [ "$(head -c 2 "$bazel" 2>/dev/null)" = '#!' ]; then
    for real in "$(readlink -f "$bazel")"-real "$bazel"-[0-9]*; do
      [ -x "$real" ] && bazel=$real && break
    done
  fi
  version=$("$bazel" --version 2>/dev/null | grep '^bazel ' | first_version)
  if [ -z "$version" ] && [ -x "$bazel" ]; then
    # Debian's build does not know its own version, and old releases have no --version.
    list=$(grep -lxF "$bazel" /var/lib/dpkg/info/*bazel*.list 2>/dev/null)
    version=$({ dpkg-query --show --showformat='${Version}' "$(basename "${list:-none}" .list)" ||
      "$bazel" --batch version | grep '^Build label'; } 2>/dev/null | first_version)
  fi
  found bazel "$BAZEL" "$bazel" "$version"
  [ ! -d "${bazel%/bin/*}/conda-meta" ] || echo "bazel_conda=${bazel%/bin/*}"
}

# library KEY CONFIGURED MACROS HEADER...: looks in the toolkit and the system, and reads the version from the macros.
library() {
  wanted "$1" || return 0
  key=$1 configured=$2 macros=$3
  shift 3
  for prefix in "${configured:-$cuda}" "${configured:-/usr}" "${configured:-/usr/lib/x86_64-linux-gnu/openmpi}"; do
    version=$(for header; do cat "$prefix/include/$header" "$prefix/include/x86_64-linux-gnu/$header"; done 2>/dev/null |
      sed -nE "s/^#define +($macros)[[:space:]]+([0-9]+).*/\\2/p" | head -n 3 | paste -sd.)
    [ -n "$version" ] && break
  done
  found "$key" "$configured" "$prefix" "$version"
}

# compiler KEY CONFIGURED PATH OPTION...: the options make it print its version. Leaves what to call in $callable.
compiler() {
  key=$1 configured=$2 callable=$3
  shift 3
  version=$("$callable" "$@" 2>/dev/null | first_version)
  # Distributions package gcc's C++ compiler separately.
  if [ -n "$version" ] && ! "$callable" -E -x c++ /dev/null >/dev/null 2>&1; then
    [ -z "$configured" ] || printf 'problem=%s = "%s" cannot compile C++; install its g++\n' "$key" "$configured"
    return 0
  fi
  found "$key" "$configured" "$callable" "$version"
  [ -n "$version" ] || return 0
  if launcher=$(bash "${0%/*}/compiler_launcher.sh" "$key" "$callable" 2>/tmp/errors); then
    [ -n "$launcher" ] || return 0
    echo "${key}_launcher=$launcher"
    callable=/tmp/$key
    printf '#!/bin/sh\n%s\n' "$launcher" >"$callable" && chmod +x "$callable"
    printf '#include <iostream>\n#include <memory>\nint main() { std::cout << *std::make_shared<int>(0); }\n' |
      "$callable" -std=c++11 -x c++ - -o /tmp/trial -lstdc++ -lm 2>/tmp/errors && /tmp/trial >/dev/null 2>/tmp/errors && return
  fi
  echo "problem=$key $version cannot build a C++ program in this root: $(grep -m 1 error /tmp/errors || tail -n 1 /tmp/errors)"
}

# Each writes whole lines, so they can run side by side.
if wanted python; then probe_python & fi
if wanted bazel; then probe_bazel & fi

major=${GCC_VERSION%%.*}
gcc=$(locate "$GCC" "gcc-$GCC_VERSION" "gcc-$major" "/opt/rh/gcc-toolset-$major/root/usr/bin/gcc" \
  "/opt/rh/devtoolset-$major/root/usr/bin/gcc" gcc)
echo "real_gcc_path=$(readlink -f "$gcc")"
compiler gcc "$GCC" "$gcc" -dumpfullversion -dumpversion
gcc=$callable
# Bazel rejects the headers of a clang that it reached through a link. So too for CUDA's.
clang=$(readlink -f "$(locate "$CLANG" "clang-$CLANG_VERSION" "/usr/lib/llvm-$CLANG_VERSION/bin/clang" clang)")
if wanted clang; then
  compiler clang "$CLANG" "$clang" --version
  [ ! -x "${clang%/*}/ld.lld" ] || echo "lld_path=${clang%/*}/ld.lld"
  clang=$callable
fi
cuda=$(readlink -f "${CUDA:-/usr/local/cuda}")
if wanted cuda; then found cuda "$CUDA" "$cuda" "$("$cuda/bin/nvcc" --version 2>/dev/null | grep release | first_version)"; fi
library cudnn "$CUDNN" 'CUDNN_MAJOR|CUDNN_MINOR|CUDNN_PATCHLEVEL' cudnn_version.h cudnn.h
library nccl "$NCCL" 'NCCL_MAJOR|NCCL_MINOR|NCCL_PATCH' nccl.h
library tensorrt "$TENSORRT" 'NV_TENSORRT_MAJOR|NV_TENSORRT_MINOR|NV_TENSORRT_PATCH' NvInferVersion.h NvInfer.h
library mpi "$MPI" 'MPI_VERSION|MPI_SUBVERSION' mpi.h

# That of the headers, since a compiler may bring its own, older than the system's.
glibc=$(printf '#include <features.h>\n__GLIBC__ __GLIBC_MINOR__\n' | "${gcc:-$clang}" -E -P - 2>/dev/null |
  tail -n 1 | tr -s ' ' . | first_version)
echo "glibc=${glibc:-$(getconf GNU_LIBC_VERSION 2>/dev/null | first_version)}"
wait
