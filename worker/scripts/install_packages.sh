#!/bin/sh
# install_packages.sh ENVIRONMENT PIP CONSTRAINTS REQUIREMENT...: gives a new virtual environment the packages that a
# build needs: those kept from an earlier build, or else the toolchain's if it has all of them, or else from the index.
set -e
environment=$1
newer_pip=$2
constraints=$3
shift 3
cd / # The source tree could have a pip of its own.
python=$environment/bin/python
pip_install() { "$python" -m pip install --disable-pip-version-check --no-cache-dir "$@"; }

site=$(echo "$environment"/lib/python*/site-packages)
{ readlink -f "$python"; echo "$site" "$@"; cat "$constraints"; } >/tmp/wanted-packages
sum=$(sha256sum </tmp/wanted-packages)
kept=/build/kept/python-$(printf %.16s "$sum")
for other in /build/kept/python-*; do [ "$other" = "$kept" ] || rm -rf "$other"; done

# What is kept must not lean on the toolchain's packages. The second line is for virtualenv.
isolate() {
  [ ! -f "$environment/pyvenv.cfg" ] || sed -i '/^include-system-site-packages/s/true/false/' "$environment/pyvenv.cfg"
  touch "${site%/*}/no-global-site-packages.txt"
}

if [ -d "$kept" ]; then
  isolate
  rm -rf "$site"
  cp -a "$kept/site-packages" "$site"
  for program in "$kept"/bin/*; do [ -e "$environment/bin/${program##*/}" ] || cp -a "$program" "$environment/bin"; done
  echo "The farm has these packages from an earlier build."
elif (unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY && pip_install --no-index --retries 0 --constraint "$constraints" "$@") \
  >/dev/null 2>&1; then
  echo "The toolchain has these packages."
else
  isolate
  pip_install "$newer_pip"
  pip_install --constraint "$constraints" "$@"
  mkdir -p "$kept"
  cp -al "$site" "$environment/bin" "$kept"
fi
