#!/bin/sh
# pull_image.sh DIRECTORY IMAGE: unpacks an OCI image as DIRECTORY, and prints its digest. An image that starts with
# http:// is on a registry without TLS, and one that starts with a slash is an OCI layout with one image.
set -e
directory=$1
image=${2#https://}
tls=true
case $image in http://*) image=${image#http://} tls=false ;; esac
case $image in
/*) source=oci:$image ;;
*@*) source=docker://$(echo "$image" | sed 's|:[^:/]*@|@|') ;; # skopeo takes a tag or a digest, not both.
*) source=docker://$image ;;
esac
skopeo_() { skopeo --insecure-policy --tmpdir /tmp --override-arch amd64 "$@"; }

skopeo_ inspect --raw --tls-verify=$tls "$source" >/tmp/manifest
sum=$(sha256sum </tmp/manifest)
digest=sha256:${sum%% *}
case $source in
oci:*) ;;
*@*) [ "${source##*@}" = "$digest" ] || { echo "ERROR: the registry sent $digest for $image" && exit 1; } ;;
*) source=$(echo "$source" | sed 's|:[^:/]*$||')@$digest ;;
esac
echo "digest=$digest"
# umoci cannot unpack layers in zstd.
skopeo_ copy --dest-compress-format gzip --src-tls-verify=$tls "$source" oci:/tmp/image:root
umoci raw unpack --rootless --image /tmp/image:root "$directory"
