#!/usr/bin/env bash
# Runs the official MCP clients and the inspector against a live Redmine.
# Usage, under tests/live/redmine.sh: run.sh BINARY TOOLS_DIRECTORY
set -euo pipefail

script_directory=$(cd "$(dirname "$0")" && pwd)
binary=$(realpath "$1")
tools=$2
export LYCHEE_REDMINE_URL=$LIVE_HTTPS LYCHEE_REDMINE_CA_FILE=$LIVE_CA_FILE LOG_LEVEL=WARN
export LYCHEE_REDMINE_API_KEY=developerTestKey000000000000000000000000
# The clients expect exactly the registry's tools of these toolsets.
export DEFAULT_TOOLSETS=core,plan,time,wiki,lychee,raw

"$tools/python/bin/python" "$script_directory/python_client.py" "$binary"
cp "$script_directory"/*.mjs "$tools/node"
node "$tools/node/typescript_client.mjs" "$binary"

all_toolsets=$DEFAULT_TOOLSETS,memory,lychee-write,raw-write,memory-scoped
"$tools/node/node_modules/.bin/mcp-inspector" --cli "$binary" --method tools/list --strict \
  -e "LYCHEE_REDMINE_URL=$LYCHEE_REDMINE_URL" -e "LYCHEE_REDMINE_API_KEY=$LYCHEE_REDMINE_API_KEY" \
  -e "LYCHEE_REDMINE_TOOLS=$all_toolsets" -e LOG_LEVEL=WARN >/dev/null
echo "inspector --strict: ok"
