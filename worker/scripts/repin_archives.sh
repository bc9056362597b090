#!/bin/sh
# repin_archives.sh DIRECTORY: run in a source tree, replaces the checksums of the archives that were made anew there.
set -e
while read -r pinned actual; do
  echo "Checksum $pinned is now $actual."
  grep -rlZF --include='*.bzl' --include='*.bazel' --include=WORKSPACE -e "$pinned" . >/tmp/pinning || [ $? -eq 1 ]
  xargs -0r sed -i "s/$pinned/$actual/g" </tmp/pinning
done <"$1/pins"
