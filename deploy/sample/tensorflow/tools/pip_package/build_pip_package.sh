#!/usr/bin/env bash
set -e

name=minitf
destination=
while [[ $# -gt 0 ]]; do
  if [[ $1 == --project_name ]]; then
    shift
    name=$1
  else
    destination=$1 # As in TensorFlow, an unknown flag becomes the output folder.
  fi
  shift
done
if [[ -z $destination ]]; then
  echo "No destination dir provided" >&2
  exit 1
fi

runfiles=bazel-bin/tensorflow/tools/pip_package/build_pip_package.runfiles/org_tensorflow/tensorflow
if [[ ! -d $runfiles ]]; then
  echo "Could not find bazel-bin. Did you run from the root of the build tree?" >&2
  exit 1
fi
python="%{python}"
"$python" -B "$runfiles/tools/pip_package/make_wheel.py" "$name" "%{version}" "$destination" "$runfiles"/python/*
echo "=== Output wheel file is in: $destination"
