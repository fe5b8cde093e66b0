#!/bin/sh
# Runs a real, empty S3 server on loopback until it is stopped. Needs conda-forge's minio-server.
#   s3-server.sh DIR PORT
# It keeps its buckets in DIR. Its access key is `testkey`, and its secret key `testsecret`.
set -eu
mkdir -p "$1/data"
export MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret
export MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off
exec minio server --quiet --certs-dir "$1/certs" --address "127.0.0.1:$2" "$1/data"
