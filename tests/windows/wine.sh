#!/usr/bin/env bash
# Runs a command with $WINE set to the command prefix that starts a Windows program. Debian 12's Wine is too old for Rust's
# standard library, so it is Debian 13's, in the chroot that Redmine 6 uses. Drive Z: is that chroot, with the host's /tmp.
# Usage, as root: wine.sh COMMAND...
set -euo pipefail

root=${LIVE_CACHE:-/var/cache/lychee-redmine-mcp}/trixie
"$(dirname "$0")/../live/install-redmine6.sh" "$root"
if [ ! -x "$root/usr/bin/wine" ]; then
  DEBIAN_FRONTEND=noninteractive chroot "$root" sh -ec 'apt-get update; apt-get install -y --no-install-recommends wine wine64; apt-get clean' >>"$root.log" 2>&1
fi
echo '127.0.0.1 localhost' >"$root/etc/hosts"

export WINE="chroot $root wine" WINEPREFIX=/var/lib/wine-prefix WINEDEBUG=-all LC_ALL=C.UTF-8
# The mounts are private to the command, and end with it.
# shellcheck disable=SC2016 # the inner shell fills these in
exec unshare --mount bash -ec '
  for directory in proc dev tmp; do mount --rbind "/$directory" "$0/$directory"; done
  trap "chroot $0 wineserver --kill" EXIT
  mkdir -p "$0$WINEPREFIX"
  chroot "$0" wineserver --persistent
  $WINE wineboot --init >/dev/null 2>&1
  "$@"' "$root" "$@"
