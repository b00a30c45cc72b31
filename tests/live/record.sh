#!/usr/bin/env bash
# Records the scenarios whose names contain FILTER. Without FILTER, records all and removes unused fixtures.
# Usage, under RECORD=1 tests/live/redmine.sh: record.sh [FILTER]
set -euo pipefail
cd "$(dirname "$0")/../.."

# Each scenario adds its fixture's path.
recorded=$LIVE_DIR/recorded
case ${1:-} in
  '')
    cargo test --locked --no-fail-fast --test demo --test suite
    find fixtures/redmine -type f | sort | comm -23 - <(sort "$recorded") | xargs --no-run-if-empty rm --verbose
    find fixtures/redmine -type d -empty -delete
    ;;
  demo) cargo test --locked --test demo ;;
  *) cargo test --locked --test suite -- "$1" ;;
esac

if [ ! -s "$recorded" ]; then
  echo "No scenario with a fixture has '$1' in its name." >&2
  exit 1
fi
