#!/bin/sh
# patch_toolchain.sh NAME PATCH CUDA: copies each file that the patch changes to its real path under /out, and patches
# the copies. A path in the patch may start anywhere at or below the root, /usr/include or the CUDA toolkit.
name=$1
file=$2
work=$(mktemp -d)
{ [ -z "$3" ] || find -L "$3" -type f; } >"$work/toolkit" 2>/dev/null

fail() {
  echo "ERROR: $name does not apply: $1"
  exit 1
}

path_on_line() { sed -n "$1p" "$file" | cut -c5- | cut -f1; }

# Every end of the paths on standard input, the longest first.
ends() {
  awk -F/ '{ end = ""; for (i = NF; i > 0 && $i != ""; --i) print NF - i "\t" (end = $i (i < NF ? "/" : "") end) }' |
    sort -srn | cut -f2
}

# The real files that the longest end of either path names.
candidates() {
  printf '%s\n' "$1" "$2" | ends | while read -r end; do
    {
      printf '%s\n' "/$end" "/usr/include/$end"
      END=/$end awk 'substr($0, length($0) - length(ENVIRON["END"]) + 1) == ENVIRON["END"]' "$work/toolkit"
    } | while read -r path; do [ ! -f "$path" ] || readlink -f "$path"; done | sort -u | grep . && break
  done
}

# Those of the files on standard input to which the hunks apply.
fitting() {
  while read -r real; do
    [ -f "/out$real" ] && current=/out$real || current=$real
    patch --batch --forward --fuzz=0 --output="$work/trial" --reject-file=- "$current" "$work/hunks" >/dev/null 2>&1 &&
      echo "$real"
  done
}

# patch_one LINE LAST: the file whose header ends on LINE of the patch.
patch_one() {
  shown=$(path_on_line "$1")
  LC_ALL=C sed -nE "$(($1 + 1)),$2{/^(diff |index |(old|new) mode )/!p}" "$file" >"$work/hunks" || exit 1
  real=$(candidates "$(path_on_line $(($1 - 1)))" "$shown")
  [ -n "$real" ] || fail "the toolchain has no file $shown for its hunk #1"
  if [ "$(echo "$real" | wc -l)" -gt 1 ]; then
    all=$(echo "$real" | paste -sd' ')
    real=$(echo "$real" | fitting)
    [ "$(echo "$real" | grep -c .)" -eq 1 ] || fail "$shown may be any of $all; write its whole path"
  fi
  if [ ! -f "/out$real" ]; then
    mkdir -p "/out${real%/*}" && cp --preserve=mode "$real" "/out$real" && chmod u+w "/out$real" || exit 1
  fi
  printf -- '--- .%s\t\n+++ .%s\t\n' "$real" "$real" | cat - "$work/hunks" >"$work/one" || exit 1
  (cd /out && sh "${0%/*}/apply_patch.sh" "$name" "$work/one" 1) || exit 1
}

header=
headers=$(awk 'old ~ /^--- / && new ~ /^\+\+\+ / && /^@@ / { print NR - 1 } { old = new; new = $0 }' "$file") || exit 1
for next in $headers; do
  [ -z "$header" ] || patch_one "$header" $((next - 2))
  header=$next
done
[ -n "$header" ] || fail "it changes no file's contents"
patch_one "$header" '$'
