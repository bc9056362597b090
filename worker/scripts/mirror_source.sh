#!/bin/sh
# mirror_source.sh MIRROR DIRECTORY URL REF: fetches a commit or a tag into the worker's mirror of a repository, which
# makes a second commit cheap. DIRECTORY then becomes the .git of a checkout of just that commit.
set -e
mirror=$1
directory=$2
url=$3
ref=$4
case $ref in refs/*) name=$ref ;; *) name=refs/commits/$ref ;; esac

# A fetch that was killed leaves locks, and perhaps worse.
find "$mirror" -name '*.lock' -delete
if ! git --git-dir="$mirror" fsck --connectivity-only --no-dangling >/dev/null 2>&1; then
  find "$mirror" -mindepth 1 -delete
  git init --quiet --bare --template= "$mirror"
fi
git --git-dir="$mirror" rev-parse --quiet --verify "$name" >/dev/null ||
  git --git-dir="$mirror" -c gc.autoDetach=false fetch --depth=1 --no-tags -- "$url" "$ref:$name"

export GIT_DIR="$directory"
git init --quiet --bare --template=
git fetch --quiet --depth=1 --no-tags "file://$mirror" "$name:$name"
git update-ref --no-deref HEAD "$name^{commit}"
git config core.bare false
# A release is built as it is. Another source's submodules would be missing without a word.
case $ref in refs/*) exit 0 ;; esac
git ls-tree -r HEAD >/tmp/entries
if submodule=$(grep -m 1 '^160000 ' /tmp/entries); then
  echo "ERROR: this commit has the submodule ${submodule#*	}; clone it with its submodules, and give that directory as --source"
  exit 1
fi
