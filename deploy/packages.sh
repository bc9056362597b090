# shellcheck shell=bash
# Sourced by the quick start and the tests: the packages of Debian and Ubuntu that Wheelfarm needs, and a way to install
# them. A|B stands for the first of the two that the release has.

# shellcheck disable=SC2034
BUILD_PACKAGES=(
  ccache cmake g++ ninja-build pkgconf protobuf-compiler protobuf-compiler-grpc
  libabsl-dev libcli11-dev libcurl4-openssl-dev libelf-dev libgrpc++-dev libgrpc-dev liblz4-dev libmicrohttpd-dev
  libprotobuf-dev libre2-dev libspdlog-dev libsqlite3-dev libssl-dev libtomlplusplus-dev libzip-dev libzstd-dev libzydis-dev
  zlib1g-dev help2man libkainjow-mustache-dev prometheus-cpp-dev
)

# What a worker needs to prepare toolchains and check wheels. Wheelfarm's own packages carry these programs.
HELPER_PACKAGES=(bubblewrap git patch 'qemu-user-static|qemu-user' skopeo umoci unzip xz-utils zstd)

# The rest is for NVIDIA's old installers, and for building the sample with the machine's own tools.
# shellcheck disable=SC2034
WORKER_PACKAGES=("${HELPER_PACKAGES[@]}" ca-certificates 'libxml2|libxml2-16' perl bazel-bootstrap python3-dev python3-venv)

# Fails, with what to do instead, on a system whose packages are known to be too old or are not apt's.
require_system_that_can_compile() {
  local ID='' VERSION_ID='' PRETTY_NAME='another system'
  eval "$(grep -sE '^(ID|VERSION_ID|PRETTY_NAME)=' /etc/os-release)"
  case $ID:$VERSION_ID in
    debian:[0-9] | debian:1[01] | ubuntu:1* | ubuntu:2[0-3].*) ;;
    *) ! command -v apt-get >/dev/null || [[ $(uname -m) != x86_64 ]] || return 0 ;;
  esac
  echo "Compiling Wheelfarm needs Debian 12, Ubuntu 24.04 or a later release, on x86-64, and this is $PRETTY_NAME;" \
    "run deploy/make_packages.sh on such a machine, and use its archive or wheel here (see docs/install.md)" >&2
  return 1
}

is_installed() {
  # dpkg-query fails if it does not know one of the alternatives, so only its output counts.
  # shellcheck disable=SC2086 # The alternatives are to become words.
  grep -qx installed <<<"$(dpkg-query --show --showformat='${db:Status-Status}\n' ${1/|/ } 2>/dev/null)"
}

# Prints each argument's first alternative that apt can install.
available_packages() {
  local package
  for package; do
    [[ $package == *'|'* && $(LC_ALL=C apt-cache policy "${package%|*}") != *'Candidate: '[0-9]* ]] ||
      package=${package%|*}
    echo "${package#*|}"
  done
}

# Installs those of its arguments that are missing, with sudo unless this is root.
install_packages() {
  local package missing=() as_root=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-apt-get}" >/dev/null; then
    echo "These Debian packages are missing; install them as root and run this again:" \
      "$(available_packages "${missing[@]}" 2>/dev/null | paste -sd' ')" >&2
    return 1
  fi
  "${as_root[@]}" apt-get update -qq >&2
  mapfile -t missing < <(available_packages "${missing[@]}")
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# One compile for each core, as long as each has a gigabyte.
compile_jobs() {
  local cores gigabytes
  cores=$(nproc)
  gigabytes=$(awk '/^MemTotal/ { print int($2 / 1048576) }' /proc/meminfo)
  echo $((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))
}
