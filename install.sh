#!/bin/sh
# Installs a release of bib. An existing bib is replaced only by one that has been checked and has run.
#
#   INSTALL_DIR       where bib goes (default: ~/.local/bin)
#   BIB_VERSION       a release, such as 1.0.0 (default: the latest)
#   BIB_DOWNLOAD_URL  a folder that holds a release's files, in place of GitHub
set -eu

releases=https://github.com/BrokkAi/issue-bot/releases
from_source='build bib with: cargo install --locked --git https://github.com/BrokkAi/issue-bot'

fail() {
  printf 'error: %s\n\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

platform() {
  case "$(uname -s) $(uname -m)" in
    'Linux x86_64') echo linux-x64 ;;
    'Linux aarch64' | 'Linux arm64') echo linux-arm64 ;;
    'Darwin x86_64') echo darwin-x64 ;;
    'Darwin arm64') echo darwin-arm64 ;;
    *) fail "there is no release for $(uname -s) on $(uname -m)" "use Linux, WSL or macOS, on x64 or arm64" ;;
  esac
}

source_url() {
  if [ -n "${BIB_DOWNLOAD_URL:-}" ]; then
    printf '%s\n' "${BIB_DOWNLOAD_URL%/}"
  elif [ "${BIB_VERSION:-latest}" = latest ]; then
    echo "$releases/latest/download"
  else
    printf '%s\n' "$releases/download/v${BIB_VERSION#v}"
  fi
}

download() {
  curl --fail --silent --show-error --location --proto-redir =https --retry 2 --connect-timeout 20 \
    --speed-limit 1 --speed-time 60 --output "$staging/$1" --url "$url/$1" ||
    fail "could not download $url/$1" "check the network, and that the release exists at $releases"
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c 1-64
}

# Nothing happens until the last line, so a script that arrives in part does nothing.
main() {
  archive="bib-$(platform).tar.gz"
  url=$(source_url)
  folder=${INSTALL_DIR:-$HOME/.local/bin}
  command -v curl >/dev/null || fail "curl is not installed" "install it, and run this again"
  [ ! -d "$folder/bib" ] || fail "$folder/bib is a folder" "set INSTALL_DIR to another place"

  # Staging beside the destination makes the last step an atomic rename, which a running bib survives.
  if ! mkdir -p -- "$folder" || ! staging=$(mktemp -d -- "$folder/.bib.XXXXXX"); then
    fail "could not write to $folder" "set INSTALL_DIR to a folder of your own"
  fi
  trap 'rm -rf -- "$staging"' EXIT
  trap 'exit 1' HUP INT TERM

  download "$archive.sha256"
  download "$archive"
  [ "$(sha256 <"$staging/$archive")" = "$(head -c 64 "$staging/$archive.sha256")" ] ||
    fail "$archive does not match its SHA-256 checksum" "nothing was installed; run this again"
  tar -xzof - -C "$staging" bib <"$staging/$archive" || fail "$archive holds no bib" "$from_source"
  version=$("$staging/bib" version) || fail "the release does not run here (on Linux it needs glibc)" "$from_source"
  mv -f -- "$staging/bib" "$folder/bib"

  printf 'Installed %s as %s\n' "$version" "$folder/bib"
  case ":$PATH:" in
    *":$folder:"*) ;;
    *) printf 'Add %s to your PATH.\n' "$folder" ;;
  esac
}

main
