#!/bin/sh
# Installs the named Debian packages, unless all of them are there already.
set -eu

if [ "$(dpkg-query --show --showformat='${Status}\n' "$@" 2>/dev/null | grep -c 'ok installed')" -eq $# ]; then
  exit
fi
as_root=
[ "$(id -u)" -eq 0 ] || as_root=sudo
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
