#!/bin/sh
# install_packages.sh ENVIRONMENT CONSTRAINTS REQUIREMENT...: gives a new virtual environment the packages that a build
# needs: those kept from an earlier build, or else the toolchain's if it has all of them, or else from the index.
set -e
environment=$1
constraints=$2
shift 2
cd / # The source tree could have a pip of its own.
python=$environment/bin/python
pip_install() { "$python" -m pip install --disable-pip-version-check --no-cache-dir "$@"; }

site=$(echo "$environment"/lib/python*/site-packages)
kept=/build/kept/python-$({ echo "$site" "$@" && cat "$constraints"; } | sha256sum | cut -c1-16)
for other in /build/kept/python-*; do [ "$other" = "$kept" ] || rm -rf "$other"; done

if [ -d "$kept" ]; then
  rm -rf "$site"
  cp -a "$kept/site-packages" "$site"
  for program in "$kept"/bin/*; do [ -e "$environment/bin/${program##*/}" ] || cp -a "$program" "$environment/bin"; done
  echo "The farm has these packages from an earlier build."
elif (unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY && pip_install --no-index --retries 0 --constraint "$constraints" "$@") \
  >/dev/null 2>&1; then
  echo "The toolchain has these packages."
else
  # An old pip cannot read today's wheel tags. Python 3.3 and 3.4 have no newer one.
  if "$python" -c 'import sys; v = sys.version_info[:2]; sys.exit(not (v == (2, 7) or (3, 5) <= v < (3, 9)))'; then
    pip_install 'pip>=20.3'
  fi
  pip_install --ignore-installed --constraint "$constraints" "$@"
  mkdir -p "$kept"
  cp -al "$site" "$environment/bin" "$kept"
fi
