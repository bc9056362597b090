#!/bin/sh
# finish_layer.sh PART DIRECTORY ARCHIVE: gives a layer the shape that builds expect, checks it, and packs it.
set -e
part=$1
cd "$2"
chmod -R u+rwX .

if [ "$part" = cuda ] && [ -d conda-meta ]; then
  rm -rf include lib64
  ln -s targets/x86_64-linux/include include
  ln -s targets/x86_64-linux/lib lib64
fi
case $part in
python) [ -e bin/python ] || [ ! -e bin/python3 ] || ln -s python3 bin/python ;;
cuda | cudnn | nccl | tensorrt | mpi)
  [ -e lib64 ] || [ ! -e lib ] || ln -s lib lib64
  [ -e lib ] || [ ! -e lib64 ] || ln -s lib64 lib
  ;;
esac

case $part in
root) needed=usr ;;
source) needed=HEAD ;;
bazel | python) needed=bin/$part ;;
cuda) needed=bin/nvcc ;;
tensorrt) needed=include/NvInfer.h ;;
*) needed=include/$part.h ;;
esac
[ -e "$needed" ] || { echo "ERROR: there is no $needed in it" && exit 1; }

tar --create --use-compress-program='zstd -T0' --numeric-owner --file "$3" .
