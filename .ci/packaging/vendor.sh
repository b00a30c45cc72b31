#!/usr/bin/env bash
# Packs the last commit with every crate that it needs, so that it builds with --offline.
# Usage, from the repository's root: vendor.sh NAME
set -euo pipefail

name=$1
stage=target/dist/$name
rm -rf "$stage"
mkdir -p "$stage"
git archive HEAD | tar -x -C "$stage"
(cd "$stage" && sources=$(cargo vendor --locked vendor 2>/dev/null) && echo "$sources" >>.cargo/config.toml)

cd target/dist
tar -czf "$name.tar.gz" "$name"
rm -rf "$name"
openssl dgst -sha256 -r "$name.tar.gz" >"$name.tar.gz.sha256"
echo "target/dist/$name.tar.gz"
