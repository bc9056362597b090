# shellcheck shell=sh
# A launcher reads this file to start wheelfarm_program with the libraries in wheelfarm_bundle.
#
# The system's glibc is used if it is as new as the one that the programs were built with, and otherwise the bundle's.
# Either follows /etc/nsswitch.conf and loads the system's modules for name lookups. A glibc can load the modules that
# were built for an older one, and not the reverse, which is why the newer is taken.
# shellcheck disable=SC2154 # The launcher sets those two variables.

wheelfarm_refuse() {
  echo "${wheelfarm_program##*/}: $1" >&2
  exit 1
}

case $wheelfarm_bundle in
*[:\;]*) wheelfarm_refuse "the loader cannot use a path with a colon or a semicolon; move Wheelfarm to another" ;;
esac
wheelfarm_loader=/lib64/ld-linux-x86-64.so.2
wheelfarm_libraries=$wheelfarm_bundle/libraries
wheelfarm_glibc=$(PATH=/usr/bin:/bin:$PATH getconf GNU_LIBC_VERSION 2>/dev/null)
if [ ! -e $wheelfarm_loader ] || [ "${wheelfarm_glibc#glibc 2.}" = "$wheelfarm_glibc" ]; then
  [ "$(uname -sm)" = "Linux x86_64" ] || wheelfarm_refuse "this needs Linux on x86-64, and the system is $(uname -sm)"
  wheelfarm_refuse "this needs glibc 2.28 or later, and the system has no glibc, or lacks its getconf"
fi
wheelfarm_minor=${wheelfarm_glibc#glibc 2.}
wheelfarm_minor=${wheelfarm_minor%%.*}
[ "$wheelfarm_minor" -ge 28 ] || wheelfarm_refuse "this needs glibc 2.28 or later, and the system has $wheelfarm_glibc"
wheelfarm_own_minor=@glibc_minor@
if [ "$wheelfarm_minor" -lt "$wheelfarm_own_minor" ]; then
  wheelfarm_loader=$wheelfarm_bundle/glibc/ld-linux-x86-64.so.2
  wheelfarm_libraries=$wheelfarm_libraries:$wheelfarm_bundle/glibc:/usr/lib64
fi

case ${wheelfarm_program##*/} in
# The system's own programs come first. Its bwrap may have privileges, and its git has the user's helpers.
wheelfarm*) export PATH="$PATH:$wheelfarm_bundle/tools" ;;
git)
  export GIT_EXEC_PATH="$wheelfarm_bundle/tools"
  # This git looks for the CAs where Debian has them.
  [ -e /etc/ssl/certs/ca-certificates.crt ] || export GIT_SSL_CAINFO="${GIT_SSL_CAINFO:-/etc/pki/tls/certs/ca-bundle.crt}"
  ;;
esac
exec "$wheelfarm_loader" --library-path "$wheelfarm_libraries" "$wheelfarm_program" "$@"
