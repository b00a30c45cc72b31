name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    # The live tests need Debian 12's Redmine, and root for it and for the chroot with Redmine 6.
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup component add clippy rustfmt
      - run: bash .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/lychee-redmine-mcp${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v7
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - if: runner.os == 'Windows'
        run: echo "RUSTFLAGS=-C target-feature=+crt-static" >>"$GITHUB_ENV"
      # The bundle is packed with npx.
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup toolchain install 1.100 --profile minimal --target "$TARGET" && rustup default 1.100
      - run: cargo build --locked --release --target "$TARGET"
      # An Intel binary is built on an Arm runner, which may not run it.
      - if: matrix.target != 'x86_64-apple-darwin'
        run: cargo test --locked --test demo
      - run: .ci/packaging/dist.sh "$BINARY" "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            target/dist/*.tar.gz*
            target/dist/*.mcpb*

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: make vendor
      - uses: actions/download-artifact@v8
        with:
          path: target/dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/dist/*.tar.gz* target/dist/*.mcpb*
        env:
          GH_TOKEN: ${{ github.token }}
