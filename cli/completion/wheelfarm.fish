# Completes the commands and flags of Wheelfarm's three programs in fish.

function __wheelfarm_choices
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    # The status says whether there is any choice. Without one, fish offers files.
    $program __complete $words "$current" 2>/dev/null | string match -e ''
end

for program in wheelfarm wheelfarm-coordinator wheelfarm-worker
    complete -c $program -e
    complete -c $program -n '__wheelfarm_choices >/dev/null' -f -a '(__wheelfarm_choices)'
end
