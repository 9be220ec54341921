#!/bin/sh
# Puts bib on the PATH of a workflow's later steps, unless it is there already.
set -eu

if ! command -v bib; then
  root="$(dirname "$0")/.."
  own_version=$(grep -m 1 '^version = ' "$root/Cargo.toml" | cut -d '"' -f 2)
  export BIB_VERSION="${BIB_VERSION:-$own_version}" INSTALL_DIR="$RUNNER_TEMP/bib"
  PATH="$PATH:$INSTALL_DIR" sh "$root/install.sh"
  echo "$INSTALL_DIR" >>"$GITHUB_PATH"
fi
