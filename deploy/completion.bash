# shellcheck shell=bash
# Completes the commands and flags of the three programs from their --help. zsh takes it after bashcompinit.

_wheelfarm() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command=("${COMP_WORDS[0]/#\~/$HOME}") help commands word choices
  local pick_commands='/^Subcommands:/,/^$/s/^  \([a-z-]\{1,\}\) .*/\1/p'
  help=$("${command[@]}" --help 2>/dev/null) || return
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    sed -n "$pick_commands" <<<"$help" | grep -qxF -- "$word" || continue
    command+=("$word")
    help=$("${command[@]}" --help)
  done
  commands=$(sed -n "$pick_commands" <<<"$help")
  case ${command[1]:-}:$previous in
    *:--priority) choices='low normal high' ;;
    *:--role) choices='reader submitter worker administrator' ;;
    *:--for) choices=this-machine ;;
    jobs:--state) choices='waiting running succeeded failed cancelled' ;;
    *) choices=$commands ;;
  esac
  [[ $current != -* ]] || choices=$(sed -n 's/^  \(-.,\)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help")
  # shellcheck disable=SC2207 # zsh has no mapfile.
  COMPREPLY=($(compgen -W "$choices" -- "$current"))
}

complete -o default -F _wheelfarm wheelfarm wheelfarm-coordinator wheelfarm-worker
