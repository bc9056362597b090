# shellcheck shell=bash
# Completes the commands and flags of Wheelfarm's three programs in bash.

_wheelfarm() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]/#\~/$HOME}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f 1)
}

complete -o default -F _wheelfarm wheelfarm wheelfarm-coordinator wheelfarm-worker
