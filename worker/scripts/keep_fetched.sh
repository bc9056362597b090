#!/bin/sh
# keep_fetched.sh ARCHIVE REPOSITORY...: packs /build/kept, and those of Bazel's external repositories that are named
# here or were kept before. Paths in the archive start at /build.
set -e
archive=$1
shift
# Bazel's default output base, which is the same on every worker.
sum=$(printf %s "$PWD" | md5sum)
external=${HOME#/build/}/.cache/bazel/_bazel_$USER/${sum%% *}/external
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
} >/tmp/kept-names
tar --create --files-from /tmp/kept-names --use-compress-program='gzip -1' --file "$archive"
