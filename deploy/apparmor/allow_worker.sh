#!/bin/sh
# Lets the worker at PATH make user namespaces, which the build sandbox needs. Ubuntu 24.04 and later allow that only to
# programs with an AppArmor profile. This profile restricts nothing. A * in PATH stands for any name.
#
# usage, as root: allow_worker.sh PATH
set -eu
case ${1:-} in
*[\"\\]* | *"
"*) echo "AppArmor cannot name a path with a quotation mark, a backslash or a line break; move Wheelfarm" >&2 && exit 2 ;;
/usr/bin/wheelfarm-worker) name=wheelfarm-worker ;;
/*) name=wheelfarm-worker-$(printf %s "$1" | cksum | cut -d ' ' -f 1) ;;
*) echo "usage, as root: $0 /FULL/PATH/OF/wheelfarm-worker" >&2 && exit 2 ;;
esac
cat >"/etc/apparmor.d/$name" <<END
abi <abi/4.0>,
include <tunables/global>

profile $name "$1" flags=(unconfined) {
  userns,
}
END
! aa-enabled --quiet 2>/dev/null || apparmor_parser --replace "/etc/apparmor.d/$name"
echo "Wrote the AppArmor profile /etc/apparmor.d/$name" >&2
