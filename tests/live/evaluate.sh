#!/usr/bin/env bash
# Runs Ruby inside the test Redmine and prints its value as JSON, or restores the seeded state.
# Usage, under tests/live/redmine.sh: evaluate.sh SNIPPET | evaluate.sh <FILE | evaluate.sh --reset
set -euo pipefail

send_control_request() {
  # The token is passed through a pipe, because any user can read a command's arguments.
  curl --silent --show-error --fail-with-body --noproxy '*' --data-binary @- \
    --header @<(echo "X-Test-Token: $(cat "$LIVE_DIR/token")") "$LIVE_HTTP/test/$1"
}

case ${1:-} in
  --reset) send_control_request reset </dev/null ;;
  '') send_control_request evaluate ;;
  *) send_control_request evaluate <<<"$1" ;;
esac
