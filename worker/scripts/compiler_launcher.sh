#!/bin/bash
# compiler_launcher.sh gcc|clang PROGRAM: prints, on one line, a script that runs the compiler with the root's own C and
# C++ libraries, so that what it links needs nothing that the root lacks. Prints nothing if it needs no such help.
set -Eo pipefail
# A failure within a command's argument would otherwise only leave a flag out.
trap 'kill $$; exit 1' ERR
kind=$1
program=$2
layer=/wheelfarm/parts/$kind

# Red Hat's toolsets have newer C++ headers than the system, for the same libstdc++.so.
roots_gcc() {
  for names in '/opt/rh/*toolset-*/root/usr/bin/g++' /usr/bin/g++ '/usr/bin/g++-*'; do
    # shellcheck disable=SC2012,SC2086 # The pattern is to expand, and ls sorts by version.
    newest=$(ls -v $names 2>/dev/null | tail -n 1 || true)
    [ -z "$newest" ] || { echo "$newest" && return; }
  done
  echo "the root has no g++, whose libstdc++ a compiler layer needs" >&2
  return 1
}

directory_of() { dirname "$(readlink -f "$("$1" -print-file-name="$2")")"; }
existing() { while read -r path; do [ ! -d "$path" ] || readlink -f "$path"; done | awk '!seen[$0]++'; }
includes() { "$own" -E -Wp,-v -x c++ /dev/null 2>&1 >/dev/null | sed -n 's|^ /|/|p' | existing; }
major() { "$1" -dumpversion | cut -d. -f1; }

clang_flags() {
  install=$(directory_of "$own" crtbegin.o)
  # The directory above lib/gcc is all that a clang before 16 can be told.
  place=--gcc-install-dir=$install
  "$program" "$place" -E - </dev/null >/dev/null 2>&1 || place=--gcc-toolchain=${install%/lib*/gcc/*}
  echo "--target=x86_64-unknown-linux-gnu --sysroot=/ $place -B$layer/bin -B${own%/*}"
}

gcc_flags() {
  echo "--sysroot=/ -B$(dirname "$(command -v "$("$program" -print-prog-name=as)")") -B$(directory_of "$own" crti.o)"
  echo "-L$(directory_of "$program" libgcc.a)"
  env -u LIBRARY_PATH "$own" -print-search-dirs | sed -n 's/^libraries: =//p' | tr : '\n' | existing |
    sed 's/.*/-L& -Wl,-rpath-link,&/'
  includes | grep -v -e /c++/ -e /gcc/ | sed 's/^/-idirafter /'
  printf '#include <cstddef>\n' | "$own" -E -dM -x c++ - | sed -n 's/^#define \(_GLIBCXX_USE_CXX11_ABI\) 0/-D\1=0/p'
  # Older headers have names of their own that are keywords to gcc 13 alone.
  [ "$(major "$program")" != 13 ] || [ "$(major "$own")" -ge 13 ] ||
    for name in __remove_cv __is_convertible __is_nothrow_convertible; do echo "-D$name=${name}_"; done
}

# Headers may be older than the library and the compiler, and newer than neither.
gcc_headers() {
  if [ "$(major "$program")" -ge "$(major "$own")" ]; then
    includes | grep /c++/
  else
    printf '%s\n' "$layer/c++" "$(dirname "$(dirname "$(find "$layer/c++" -name c++config.h | sort | tail -n 1)")")" \
      "$layer/c++/backward"
  fi | paste -sd:
}

case $program in
"$layer"/*)
  own=$(roots_gcc)
  flags=$("$kind"_flags | paste -sd' ')
  ;;
# TensorFlow's CUDA rules pass -B/usr/bin, where the assembler is too old for a toolset.
/opt/rh/*toolset-*) own=$program flags=-B${program%/*} ;;
*) exit 0 ;;
esac
[ -n "$own" ]
case $kind:$program in gcc:"$layer"/*) printf 'export CPLUS_INCLUDE_PATH=%s; ' "$(gcc_headers)" ;; esac
# Part of a toolset's libstdc++ is an archive, which counts only after the objects. Old Bazels name it before them.
# shellcheck disable=SC2016
case $own in
/opt/rh/*) printf %s 'case " $* " in *" -"[cErS]" "*) ;; *" -o "* | *" @"*) set -- "$@" -lstdc++ ;; esac; ' ;;
esac
echo "exec $program $flags \"\$@\""
