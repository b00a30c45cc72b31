#!/usr/bin/env bash
# Checks that the static binary fetches an issue over HTTPS from a chroot with only a CA file and a hosts file.
# Usage, as root under tests/live/redmine.sh: chroot.sh BINARY
set -euo pipefail

size=$(stat --format %s "$1")
if [ "$size" -gt 10000000 ]; then
  echo "$1 has $size bytes, over the limit of 10 MB." >&2
  exit 1
fi

# A PIE has the type DYN, and a static one names no interpreter and no library.
headers=$(LC_ALL=C readelf --file-header --program-headers --dynamic "$1")
if ! grep --quiet 'Type: *DYN' <<<"$headers" || grep --quiet --extended-regexp 'INTERP|\(NEEDED\)' <<<"$headers"; then
  echo "$1 is not a static PIE." >&2
  exit 1
fi

root=$LIVE_DIR/root
mkdir -p "$root/etc"
cp "$1" "$root/binary"
cp "$LIVE_CA_FILE" "$root/ca.pem"
echo "127.0.0.1 localhost" >"$root/etc/hosts"
env -i LYCHEE_REDMINE_URL="$LIVE_HTTPS" LYCHEE_REDMINE_CA_FILE=/ca.pem \
  LYCHEE_REDMINE_API_KEY=developerTestKey000000000000000000000000 \
  "$(command -v chroot)" "$root" /binary get_issue 3 | grep --count '"subject":"Login API"'
echo "chroot: ok, $size bytes"
