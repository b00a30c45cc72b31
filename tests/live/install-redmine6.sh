#!/usr/bin/env bash
# Installs Debian 13 with Redmine 6 in a chroot. It resumes an interrupted installation and skips a complete one.
# Usage, as root: install-redmine6.sh CHROOT_DIRECTORY
set -euo pipefail

root=$1
mkdir -p "$(dirname "$root")"
# Another checkout may be installing it right now.
exec 9>"$root.lock"
flock 9
[ ! -e "$root/.installed" ] || exit 0

log=$root.log
echo "Installing Redmine 6 in $root, which takes a minute or two. The log is $log." >&2
trap 'tail -n 30 "$log" >&2' ERR

get_debian_mirror() {
  # shellcheck disable=SC2016 # apt fills this in
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# debootstrap removes its working directory last.
if [ ! -x "$root/usr/bin/apt-get" ] || [ -e "$root/debootstrap" ]; then
  if ! command -v debootstrap >/dev/null; then
    echo "Install debootstrap first: apt-get install debootstrap" >&2
    exit 1
  fi
  # apt can identify the Debian source only after it has fetched the package lists.
  [ -n "$(get_debian_mirror)" ] || apt-get update -qq
  mirror=$(get_debian_mirror)
  rm -rf --one-file-system "$root"
  debootstrap --variant=minbase trixie "$root" "${mirror:?apt has no Debian mirror}" >"$log" 2>&1
fi

DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 TMPDIR=/tmp chroot "$root" sh -ec '
  dpkg --configure -a
  apt-get update
  apt-get install -y --no-install-recommends redmine redmine-sqlite puma
  apt-get clean' >>"$log" 2>&1
touch "$root/.installed"
