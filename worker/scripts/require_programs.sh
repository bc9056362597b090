#!/bin/sh
# require_programs.sh CLANG PROGRAM...: fails now for want of what a build would miss only hours later.
PATH=$PATH:${1%/*} # clang finds its linker beside itself.
shift
status=0
for program; do
  command -v "$program" && continue
  echo "ERROR: $program: command not found"
  status=1
done
exit $status
