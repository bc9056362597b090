#!/usr/bin/env bash
# Makes a man page of each program's and each command's --help.
#
# usage: deploy/man_pages.sh BIN_DIRECTORY OUTPUT_DIRECTORY
set -euo pipefail
bin=$1 output=$2
mkdir -p "$output"
version=$("$bin/wheelfarm" --version)

# For help2man, which wants GNU's layout.
export HELP
reader=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$reader"' EXIT
# shellcheck disable=SC2016
printf '%s\n' '#!/bin/sh' 'printf "%s\n" "$HELP"' >"$reader/help"
chmod +x "$reader/help"

make_page() {
  local text name commands command
  text=$("$bin/$1" "${@:2}" --help)
  name=$(IFS=- && echo "$*")
  HELP=$(sed -E -e '1d' -e '2G' -e 's/^Positionals:/*Arguments*\n/; s/^Subcommands:/*Commands*\n/; s/^Options:/&\n/' \
    -e 's/^Example: /Examples:\n\n/; s/^(  -.),--/\1, --/' <<<"$text")
  help2man --no-info --name "$(sed -n '1{s/\.$//;p}' <<<"$text")" --version-string "${version##* }" \
    --source "$version" --include <(printf '[SEE ALSO]\nwheelfarm(1), and the manual in share/doc/wheelfarm.\n') \
    "$(ln -sf help "$reader/$name" && echo "$reader/$name")" >"$output/$name.1"
  mapfile -t commands < <(sed -n '/^Subcommands:/,/^$/s/^  \([a-z-]\+\) .*/\1/p' <<<"$text")
  for command in "${commands[@]}"; do make_page "$@" "$command"; done
}

for program in wheelfarm-coordinator wheelfarm-worker wheelfarm; do make_page "$program"; done
