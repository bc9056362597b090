#compdef wheelfarm wheelfarm-coordinator wheelfarm-worker
# Completes the commands and flags of Wheelfarm's three programs in zsh.

_wheelfarm() {
  local -a choices
  choices=(${(f)"$(${words[1]/#\~/$HOME} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  choices=(${${choices%$'\t'}/$'\t'/:})
  _describe wheelfarm choices || _files
}

# zsh either loads this file from its fpath as the function, or reads it with `source`.
if [[ ${funcstack[1]} == _wheelfarm ]]; then
  _wheelfarm "$@"
else
  compdef _wheelfarm wheelfarm wheelfarm-coordinator wheelfarm-worker
fi
