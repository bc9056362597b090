#!/bin/sh
# keep_fetched.sh ARCHIVE REPOSITORY...: packs /build/kept, and those of Bazel's external repositories that are named
# here or were kept before. Paths in the archive start at /build.
set -e
archive=$1
shift
# Bazel's default output base, which is the same on every worker.
external=${HOME#/build/}/.cache/bazel/_bazel_$USER/$(printf %s "$PWD" | md5sum | cut -c1-32)/external
cd /build
mkdir -p kept
touch kept/repositories
printf '%s\n' "$@" | sort -u -o kept/repositories kept/repositories -
{
  echo kept
  while read -r name; do
    # Bazel writes the marker last, and takes a repository whose marker matches for fetched.
    [ ! -f "$external/@$name.marker" ] || printf '%s\n' "$external/$name" "$external/@$name.marker"
  done <kept/repositories
} | tar --create --files-from - | gzip -1 >"$archive"
