#!/bin/sh
# apply_patch.sh NAME PATCH [STRIP]: applies a unified diff in the current directory, or names the hunk that fails.
name=$1
file=$2

run_patch() { LC_ALL=C patch --batch --forward --no-backup-if-mismatch --input="$file" "$@" 2>&1; }

# git puts a/ and b/ before its paths. Other diffs have the paths as they were typed.
guess_strip() {
  if grep -qE '^(diff --git "?a/|\+\+\+ "?b/)' "$file"; then
    echo 1
    return
  fi
  for level in 0 1 2 3 4 5 6 7 8; do
    if ! run_patch --dry-run --strip="$level" | grep -q "^can't find file"; then
      echo "$level"
      return
    fi
  done
  echo 0
}

if ! command -v patch >/dev/null; then
  echo "patch: command not found"
  exit 127
fi
rejects=$(mktemp)
output=$(run_patch --strip="${3:-$(guess_strip)}" --reject-file="$rejects")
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
