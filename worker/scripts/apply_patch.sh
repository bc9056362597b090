#!/bin/sh
# apply_patch.sh NAME PATCH [STRIP]: applies a unified diff in the current directory, or names the hunk that fails.
name=$1
file=$2

# With fuzz, a hunk could land in the wrong place, and a patch that is cut within its last line would apply.
run_patch() { LC_ALL=C patch --batch --forward --fuzz=0 --no-backup-if-mismatch --input="$file" "$@" 2>&1; }

# A first component that differs between the old and the new name, as a/ and b/ do, is not part of the tree.
least_strip() {
  old=$(sed -n 's|^--- "\{0,1\}\([^/[:space:]]*\)/.*|\1|p' "$file" | head -n 1)
  new=$(sed -n 's|^+++ "\{0,1\}\([^/[:space:]]*\)/.*|\1|p' "$file" | head -n 1)
  grep -q '^diff --git "\{0,1\}a/' "$file" || { [ "$old" != "$new" ] && [ ! -d "${old:-$new}" ]; } && echo 1 && return
  echo 0
}

guess_strip() {
  least=$(least_strip)
  for level in $(seq "$least" 8); do
    if ! run_patch --dry-run --strip="$level" | grep -q "^can't find file"; then
      echo "$level"
      return
    fi
  done
  echo "$least"
}

# git is exact about its own renames and modes. GNU patch allows for drift, and numbers the hunks.
strip=${3:-$(guess_strip)}
if grep -q '^diff --git ' "$file"; then
  for level in "$strip" "$(least_strip)"; do
    git apply -p"$level" --check "$file" 2>/dev/null && exec git apply -p"$level" --verbose "$file"
  done
fi
if ! command -v patch >/dev/null; then
  echo "patch: command not found"
  exit 127
fi
rejects=$(mktemp)
output=$(run_patch --strip="$strip" --reject-file="$rejects")
status=$?
printf '%s\n' "$output"
[ $status -eq 0 ] && exit 0

cat "$rejects"
printf '%s\n' "$output" | awk -v name="$name" '
  function fail(why) { print "ERROR: " name " does not apply: " why; failed = 1; exit }
  /^patching file / { file = substr($0, 15) }
  /^Hunk #[0-9]+ FAILED/ { fail("hunk " $2 " of " file " does not match near line " ($5 + 0)) }
  /^Reversed \(or previously/ { fail("hunk #1 of " file " is there already, or is reversed") }
  /^can.t find file/ { lost = 1 }
  lost && /^\|\+\+\+ / { fail("there is no file " $2 " for its hunk #1") }
  { last = $0 }
  END { if (!failed) fail(last) }'
exit 1
