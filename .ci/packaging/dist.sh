#!/usr/bin/env bash
# Packs a built binary with its docs and every licence, as a tarball and as a bundle for Claude Desktop.
# Usage, from the repository's root: dist.sh BINARY TARGET
set -euo pipefail

binary=$1
target=$2
release=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | tr -d '\r')
name=lychee-redmine-mcp-$release-$target
stage=target/dist/$name
rm -rf "$stage"
mkdir -p "$stage/licenses"
cp -R "$binary" README.md CHANGELOG.md LICENSE docs "$stage"

cargo vendor --locked --quiet --versioned-dirs target/vendor >/dev/null
cargo tree --locked --target "$target" --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
  grep -v -e '(\*)' -e '^lychee-redmine-mcp ' | tr -d '\r' | sort -u >"$stage/licenses/crates.txt"
while read -r crate version _; do
  crate_directory=$crate-${version#v}
  mkdir "$stage/licenses/$crate_directory"
  find "target/vendor/$crate_directory" -maxdepth 1 \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
    -exec cp -R {} "$stage/licenses/$crate_directory" \;
  [ -n "$(ls "$stage/licenses/$crate_directory")" ] || { echo "$crate_directory contains no licence file." >&2 && exit 1; }
done <"$stage/licenses/crates.txt"

# The standard library and, on Linux, the C library are linked in too.
rust_docs=$(rustc --print sysroot)/share/doc/rust
[ ! -f "$rust_docs/COPYRIGHT-library.html" ] || cp "$rust_docs/COPYRIGHT-library.html" "$stage/licenses/rust-std.html"
case $target in
  *-linux-gnu) libc_notices=(/usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1) ;;
  *-linux-musl) libc_notices=(/usr/share/doc/musl/copyright) ;;
  *) libc_notices=() ;;
esac
for notice in ${libc_notices[@]+"${libc_notices[@]}"}; do
  cp "$notice" "$stage/licenses/libc-$(basename "$notice")" || echo "Add the C library's licence to the tarball by hand." >&2
done

.ci/packaging/bundle.sh "$stage" "$(basename "$binary")" "$target" "$release"

cd target/dist
tar -czf "$name.tar.gz" "$name"
rm -rf "$name"
for file in "$name.tar.gz" "$name.mcpb"; do
  openssl dgst -sha256 -r "$file" >"$file.sha256"
  echo "target/dist/$file"
done
