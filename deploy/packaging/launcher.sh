#!/bin/sh
# Starts the program of this name with the libraries that Wheelfarm carries.
wheelfarm_launcher=$(readlink -f -- "$0")
wheelfarm_bundle=${wheelfarm_launcher%/*}/@bundle@
wheelfarm_program=${wheelfarm_launcher%/*}/@programs@/${wheelfarm_launcher##*/}
# shellcheck source=deploy/packaging/run.sh
. "$wheelfarm_bundle/run"
