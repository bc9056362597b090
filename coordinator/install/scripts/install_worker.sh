#!/bin/sh
# Downloads the coordinator's own programs, and starts a worker from them. The arguments are the worker's flags, and
# standard input has its invitation. The coordinator appends download_archive and a call of main.
set -eu

# unpack DIRECTORY: the exit status of a pipeline is that of tar, which notices a download that broke off.
unpack() {
  echo "Downloading Wheelfarm from the coordinator" >&2
  download_archive </dev/null | tar --extract --gzip --no-same-owner --strip-components=1 --directory "$1"
}

# run_from_scratch DIRECTORY FLAG...: a worker with temporary state leaves no programs behind either.
run_from_scratch() {
  mkdir -p "$1"
  programs=$(mktemp -d "$1/wheelfarm-programs.XXXXXX")
  shift
  trap 'rm -rf "$programs"' EXIT
  trap exit INT TERM
  unpack "$programs"
  exec 3<&0 # A command in the background would otherwise read nothing.
  "$programs/bin/wheelfarm-worker" --join "$@" <&3 &
  worker=$!
  trap 'kill "$worker" 2>/dev/null || true' INT TERM
  # A signal interrupts the wait, and the worker then still has to hand its jobs back.
  while status=0; wait "$worker" || status=$?; kill -0 "$worker" 2>/dev/null; do :; done
  exit "$status"
}

main() {
  programs=${XDG_DATA_HOME:-${HOME:-}/.local/share}/wheelfarm/$1
  shift
  previous=
  for word; do
    case $previous:$word in
    --scratch:*) run_from_scratch "$word" "$@" ;;
    *:--scratch=*) run_from_scratch "${word#*=}" "$@" ;;
    esac
    previous=$word
  done
  if [ ! -d "$programs" ]; then
    mkdir -p "${programs%/*}"
    partial=$(mktemp -d "$programs.XXXXXX")
    trap 'rm -rf "$partial"' EXIT
    trap exit INT TERM
    unpack "$partial"
    # Another machine that shares this home may have been quicker.
    mv --no-target-directory "$partial" "$programs" 2>/dev/null || rm -rf "$partial"
  fi
  echo "Wheelfarm is in $programs/bin" >&2
  exec "$programs/bin/wheelfarm-worker" --join "$@"
}
