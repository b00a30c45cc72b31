#!/usr/bin/env bash
# Packs a built binary as a bundle that Claude Desktop installs with one click. It requires Node.js 26.
# Usage: bundle.sh DIRECTORY BINARY_NAME TARGET VERSION, where DIRECTORY contains the binary and its licences. Writes DIRECTORY.mcpb.
set -euo pipefail

stage_directory=$1
binary=$2
case $3 in
  *-windows-*) platform=win32 ;;
  *-darwin) platform=darwin ;;
  *) platform=linux ;;
esac
sed -e "s/@BINARY@/$binary/" -e "s/@PLATFORM@/$platform/" -e "s/@VERSION@/$4/" "$(dirname "$0")/manifest.json" >"$stage_directory/manifest.json"
# `mcpb pack` validates the manifest first.
npx --yes --loglevel=error "@anthropic-ai/mcpb@2.1.2" pack "$stage_directory" "$stage_directory.mcpb" >/dev/null
rm "$stage_directory/manifest.json"
