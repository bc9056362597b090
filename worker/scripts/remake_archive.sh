#!/bin/sh
# remake_archive.sh DIRECTORY REPOSITORY COMMIT PINNED FILE: makes the archive of a commit in the directory, as its host
# would, and notes there that the new archive's checksum replaces the pinned one.
set -e
directory=$1
repository=$2
commit=$3
pinned=$4
echo "The archive of $repository at $commit no longer has its pinned checksum, so it is made from that commit."
clone=$(mktemp -d /build/clone.XXXXXX)
git init --quiet --bare "$clone"
# git checks each object against its id, so the host cannot give other files for this commit.
no_proxy='' git -C "$clone" -c fetch.fsckObjects=true fetch --quiet --depth=1 "$repository.git" "$commit"
mkdir -p "$directory"
archive=$directory/$5
git -C "$clone" archive --prefix="${repository##*/}-$commit/" --output="$archive" "$commit^{commit}"
rm -rf "$clone"
sum=$(sha256sum <"$archive")
echo "$pinned ${sum%% *}" >>"$directory/pins"
