# shellcheck shell=bash
# Sourced by redmine.sh for DATABASE=postgresql: a private cluster that listens only on a Unix socket in its own directory.

postgresql_bin=/usr/lib/postgresql/15/bin
if [ ! -x "$postgresql_bin/initdb" ] || ! ruby -e "require 'pg'" 2>/dev/null; then
  echo "DATABASE=postgresql needs two packages: apt-get install --no-install-recommends postgresql-15 ruby-pg" >&2
  exit 1
fi

# PostgreSQL refuses to run as root.
run_as_postgres() {
  setpriv --reuid postgres --regid postgres --clear-groups env -i --chdir / "$postgresql_bin/$1" "${@:2}"
}

# The `postgres` user cannot enter LIVE_DIR, so the cluster has a directory of its own.
create_cluster_directory() {
  cluster_directory=$(mktemp -d /tmp/redmine-postgresql.XXXXXXXX)
  chown postgres: "$cluster_directory"
}

start_cluster() {
  run_as_postgres pg_ctl start --silent --pgdata "$cluster_directory/data" --log "$cluster_directory/log" \
    --options "-c listen_addresses= -c unix_socket_directories=$cluster_directory -c fsync=off -c autovacuum=off -c jit=off" ||
    { cat "$cluster_directory/log" >&2 && return 1; }
}

# Usage: stop_cluster fast|immediate
stop_cluster() {
  run_as_postgres pg_ctl stop --silent --pgdata "$cluster_directory/data" --mode "$1"
}

remove_cluster() {
  [ ! -e "$cluster_directory/data/postmaster.pid" ] || stop_cluster immediate || true
  rm -rf "$cluster_directory"
}

# Debian's Gemfile has only the adapters that the system's database.yml names.
write_gemfile() {
  printf '%s\n' "eval_gemfile '$1/Gemfile'" "gem 'pg', '~> 1.2'" >"$2/Gemfile"
  cp --dereference "$1/Gemfile.lock" "$2"
}

# Creates a cluster with the rows of the SQLite seed, and saves it as CACHE_DIRECTORY.
# Usage: seed_cluster CACHE_DIRECTORY SQLITE_FILE COMMAND_PREFIX...
seed_cluster() {
  # A linguistic collation, as most sites have. SQLite compares bytes.
  run_as_postgres initdb --pgdata "$cluster_directory/data" --auth trust --no-sync --wal-segsize 1 \
    --encoding UTF8 --locale C.UTF-8 --locale-provider icu --icu-locale en-US >/dev/null
  start_cluster
  run_as_postgres createdb --host "$cluster_directory" redmine
  "${@:3}" SCHEMA=/dev/null VERBOSE=false ruby bin/rails db:migrate
  "${@:3}" ruby "$LIVE_DIR/copy_to_postgresql.rb" "$2"
  run_as_postgres createdb --host "$cluster_directory" --template redmine --strategy file_copy seeded
  stop_cluster fast
  # Renamed when complete, so that an interrupted run leaves no partial seed.
  rm -rf "$1.new"
  mv "$cluster_directory/data" "$1.new"
  mv "$1.new" "$1"
}

# Usage: restore_cluster CACHE_DIRECTORY
restore_cluster() {
  cp -a "$1" "$cluster_directory/data"
  chown -R postgres: "$cluster_directory/data"
}
