#!/bin/sh
# patch_toolchain.sh NAME PATCH CUDA: copies each file that the patch changes to its real path under /out, and patches
# the copies. A path in the patch may be absolute, or start anywhere at or below the root or the CUDA toolkit.
name=$1
cuda=$3
rewritten=$(mktemp)

# The longest end of the path that names a file.
locate() {
  path=$1
  while :; do
    for base in "" ${cuda:+"$cuda" "$cuda/include"}; do
      [ -f "$base/$path" ] && readlink -f "$base/$path" && return
    done
    case $path in
      */*) path=${path#*/} ;;
      *) return 1 ;;
    esac
  done
}

path_on_line() { sed -n "$1p" "$rewritten" | cut -c5- | cut -f1; }

grep -avE '^(diff |index |(old|new) mode )' "$2" >"$rewritten"
headers=$(awk 'old ~ /^--- / && new ~ /^\+\+\+ / && /^@@ / { print NR - 1 } { old = new; new = $0 }' "$rewritten")
for line in $headers; do
  if ! real=$(locate "$(path_on_line "$line")" || locate "$(path_on_line $((line - 1)))"); then
    echo "ERROR: $name does not apply: the toolchain has no file $(path_on_line "$line") for its hunk #1"
    exit 1
  fi
  if [ ! -f "/out$real" ]; then
    mkdir -p "/out${real%/*}" && cp --preserve=mode "$real" "/out$real" && chmod u+w "/out$real" || exit 1
  fi
  REAL=$real awk -v line="$line" 'NR == line - 1 { $0 = "--- ." ENVIRON["REAL"] "\t" }
    NR == line { $0 = "+++ ." ENVIRON["REAL"] "\t" } { print }' "$rewritten" >"$rewritten.next"
  mv "$rewritten.next" "$rewritten"
done
cd /out && exec sh "${0%/*}/apply_patch.sh" "$name" "$rewritten" 1
