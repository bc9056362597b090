#!/bin/sh
# unpack_part.sh PART DIRECTORY FILE...: puts the contents of each FILE into DIRECTORY. A FILE is a directory, an
# archive, one of NVIDIA's or Bazel's installers, or Bazel itself.
set -e
part=$1
directory=$2
shift 2
mkdir -p "$directory"

# Old installers are Perl scripts that expect their own folder on Perl's path.
run_installer() {
  mkdir -p /tmp/perl
  if (cd /tmp/perl && sh "$1" --tar mxf ./InstallUtils.pm) >/dev/null 2>&1 && [ -f /tmp/perl/InstallUtils.pm ]; then
    place=--toolkitpath
  elif sh "$1" --help 2>&1 | grep -q -e --installpath; then
    place=--installpath
  else
    place=--toolkitpath
  fi
  LANG=C PERL5LIB=/tmp/perl sh "$1" --silent --override --toolkit --tmpdir=/tmp "$place=$directory" && return
  cat /tmp/cuda*.log
  return 1
}

# Nearly every archive has one top folder, but a root has none.
unpack_archive() {
  top=$directory/.unpacking
  mkdir "$top"
  if [ "$2" = zip ]; then unzip -q "$1" -d "$top"; else tar --extract --no-same-owner --exclude='./dev/*' --file "$1" -C "$top"; fi
  chmod -R u+rwX "$top"
  set -- "$top"/*
  if [ $# -eq 1 ] && [ -d "$1" ] && [ "${1##*/}" != bin ] && [ "${1##*/}" != include ]; then top=$1; fi
  cp -al --remove-destination "$top/." "$directory"
  rm -rf "$directory/.unpacking"
}

for file; do
  if [ -d "$file" ] && [ "$part" = root ]; then
    # A system has files that only its root user can read, and no build needs them.
    { tar --create --ignore-failed-read --exclude='./dev/*' -C "$file" . && touch /tmp/read-whole; } |
      tar --extract --no-same-owner -C "$directory"
    rm /tmp/read-whole # A pipeline has only its last command's status.
    continue
  elif [ -d "$file" ]; then
    cp -R --preserve=mode,links,timestamps "$file/." "$directory"
    continue
  fi
  case $part:$(head -c 4 "$file" | tr -cd '[:graph:]') in
  bazel:ELF) install -D "$file" "$directory/bin/bazel" ;;
  bazel:'#!'*)
    mkdir "$directory/bin"
    # unzip warns of the script that comes before the archive.
    unzip -p "$file" bazel-real >"$directory/bin/bazel" 2>/dev/null || [ $? -eq 1 ] ||
      { echo "ERROR: this script is no installer of Bazel's; supply Bazel itself" && exit 1; }
    chmod +x "$directory/bin/bazel"
    ;;
  cuda:'#!'*) run_installer "$file" ;;
  *:PK) unpack_archive "$file" zip ;;
  *) unpack_archive "$file" tar ;;
  esac
done
