#!/usr/bin/env bash
# Starts a private seeded Redmine on loopback, runs COMMAND, and stops the server.
# Usage, as root, which is required to read Debian's database: [REDMINE=5|6] [DATABASE=sqlite|postgresql] tests/live/redmine.sh COMMAND...
# The command gets LIVE_HTTP, LIVE_HTTPS, LIVE_CA_FILE, LIVE_REDMINE (5 or 6), LIVE_DATABASE and LIVE_DIR.
set -euo pipefail

script_directory=$(cd "$(dirname "$0")" && pwd)
cache=$(realpath --canonicalize-missing "${LIVE_CACHE:-/var/cache/lychee-redmine-mcp}")
app=/usr/share/redmine
LIVE_REDMINE=${REDMINE:-5}
LIVE_DATABASE=${DATABASE:-sqlite}

case $LIVE_DATABASE in
  sqlite) ;;
  postgresql)
    if [ "$LIVE_REDMINE" != 5 ] || [ -n "${RECORD:-}" ]; then
      echo "DATABASE=postgresql needs REDMINE=5 and no RECORD, but got REDMINE=$LIVE_REDMINE RECORD=${RECORD:-}." >&2
      exit 1
    fi
    # shellcheck source=tests/live/postgresql.sh
    . "$script_directory/postgresql.sh"
    ;;
  *)
    echo "DATABASE must be sqlite or postgresql, but is '$LIVE_DATABASE'." >&2
    exit 1
    ;;
esac

case $LIVE_REDMINE in
  5)
    root=
    if [ ! -d "$app" ] || ! command -v puma >/dev/null; then
      echo "Install Redmine first: apt-get install --no-install-recommends redmine redmine-sqlite puma" >&2
      exit 1
    fi
    ;;
  6)
    root=$cache/trixie
    "$script_directory/install-redmine6.sh" "$root"
    ;;
  *)
    echo "REDMINE must be 5 or 6, but is '$LIVE_REDMINE'." >&2
    exit 1
    ;;
esac

version=$(dpkg-query --admindir "$root/var/lib/dpkg" --show --showformat '${Version}' redmine)
if [ "${version%%.*}" != "$LIVE_REDMINE" ]; then
  echo "REDMINE is $LIVE_REDMINE, but Redmine $version is installed." >&2
  exit 1
fi

# LIVE_DIR is inside the chroot, so no mount is needed. $chroot_live_dir is its path as Redmine sees it.
LIVE_DIR=$(mktemp -d "$root/tmp/redmine.XXXXXXXX")
chroot_live_dir=${LIVE_DIR#"$root"}
server_pid=
cluster_directory=
clean_up() {
  if [ -n "$server_pid" ]; then
    kill "$server_pid" 2>/dev/null || true
    wait "$server_pid" || true
  fi
  [ -z "$cluster_directory" ] || remove_cluster
  rm -rf "$LIVE_DIR"
}
trap clean_up EXIT
cp "$script_directory"/*.rb "$script_directory/config.ru" "$LIVE_DIR"

command_prefix=(env -i --chdir "$app" PATH=/usr/bin:/bin LANG=C.UTF-8 TZ=UTC RAILS_ENV=production
  "LIVE_DIR=$chroot_live_dir" "RECORD=${RECORD:-}" "DATABASE_URL=sqlite3:$chroot_live_dir/redmine.db?timeout=20000")
[ -z "$root" ] || command_prefix=(chroot "$root" "${command_prefix[@]}")

# The databases are in WAL mode, so a copy of the main file alone would be incomplete.
copy_database() {
  sqlite3 "$1" ".backup '$2'"
}

create_seed() {
  copy_database "$root$(awk '$1 == "database:" { print $2; exit }' "$root/etc/redmine/default/database.yml")" "$LIVE_DIR/redmine.db"
  mkdir "$LIVE_DIR/files"
  "${command_prefix[@]}" ruby bin/rails runner "$chroot_live_dir/seed.rb"
  # Renamed when complete, so that an interrupted run leaves no partial seed.
  rm -rf "$1.new"
  mkdir "$1.new"
  copy_database "$LIVE_DIR/redmine.db" "$1.new/redmine.db"
  mv "$LIVE_DIR/files" "$1.new"
  mv "$1.new" "$1"
  rm "$LIVE_DIR"/redmine.db*
}

seeded=$cache/seeded/$version-$(cat "$LIVE_DIR/seed.rb" "$LIVE_DIR/helpers.rb" | sha256sum | cut -c 1-16)
mkdir -p "$cache/seeded"
(
  flock 9
  [ -d "$seeded" ] || create_seed "$seeded"
) 9>"$seeded.lock"
cp -r "$seeded" "$LIVE_DIR/seeded"
cp -r "$seeded"/* "$LIVE_DIR"

if [ "$LIVE_DATABASE" = postgresql ]; then
  create_cluster_directory
  write_gemfile "$app" "$LIVE_DIR"
  command_prefix+=(DATABASE_URL=postgresql:///redmine "PGHOST=$cluster_directory" PGUSER=postgres "BUNDLE_GEMFILE=$LIVE_DIR/Gemfile")
  seeded_cluster=$seeded-postgresql-$(cat "$script_directory/postgresql.sh" "$script_directory/copy_to_postgresql.rb" | sha256sum | cut -c 1-16)
  (
    flock 9
    # The server must not inherit the lock's descriptor.
    [ -d "$seeded_cluster" ] || seed_cluster "$seeded_cluster" "$LIVE_DIR/redmine.db" "${command_prefix[@]}" 9>&-
  ) 9>"$seeded_cluster.lock"
  restore_cluster "$seeded_cluster"
  start_cluster
fi

openssl rand -hex 32 >"$LIVE_DIR/token"
# A self-signed certificate, as air-gapped sites use.
openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
  -keyout "$LIVE_DIR/key.pem" -out "$LIVE_DIR/cert.pem" 2>/dev/null

# Puma selects the ports. A port selected in advance could be taken before Puma binds it.
log=$LIVE_DIR/puma.log
touch "$log"
"${command_prefix[@]}" puma --workers 2 --threads 8:8 --preload --bind tcp://127.0.0.1:0 \
  --bind "ssl://127.0.0.1:0?key=$chroot_live_dir/key.pem&cert=$chroot_live_dir/cert.pem" "$chroot_live_dir/config.ru" >"$log" 2>&1 &
server_pid=$!

deadline=$((SECONDS + 120))
until [ "$(grep --count 'Worker .* booted' "$log")" -ge 2 ]; do
  if ! kill -0 "$server_pid" 2>/dev/null || [ $SECONDS -gt $deadline ]; then
    cat "$log" >&2
    exit 1
  fi
  sleep 0.1
done

get_port() {
  sed -n "s|.*Listening on $1://127.0.0.1:\([0-9]*\).*|\1|p" "$log"
}
LIVE_HTTP=http://127.0.0.1:$(get_port http)
LIVE_HTTPS=https://localhost:$(get_port ssl)
export LIVE_DIR LIVE_REDMINE LIVE_DATABASE LIVE_HTTP LIVE_HTTPS LIVE_CA_FILE=$LIVE_DIR/cert.pem
# Tests run sequentially, because each resets the shared Redmine.
export RUST_TEST_THREADS=1
"$@"
