#!/bin/sh
# Runs a real, empty image registry on loopback until it is stopped. Needs Debian's docker-registry.
#   image-registry.sh DIR PORT [HTPASSWD]
# It keeps its images in DIR. Given a file that `htpasswd -B` wrote, it asks for one of the logins in it.
set -eu
mkdir -p "$1"
cat > "$1/registry.yml" << END
version: 0.1
log: { level: info, accesslog: { disabled: true } }
storage: { filesystem: {} }
http: { addr: "127.0.0.1:$2" }
END
export REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY="$1/data"
if [ $# -gt 2 ]; then
  export REGISTRY_AUTH=htpasswd REGISTRY_AUTH_HTPASSWD_REALM=registry REGISTRY_AUTH_HTPASSWD_PATH="$3"
fi
exec docker-registry serve "$1/registry.yml"
