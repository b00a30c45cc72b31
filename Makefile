NAME := lychee-redmine-mcp
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TARGET ?= $(shell rustc -vV | sed -n 's/^host: //p')
STATIC := target/dist/$(NAME)
WINDOWS := x86_64-pc-windows-gnu
TOOLS := target/tools
LIVE := tests/live/redmine.sh

# A static PIE, so that its addresses are random.
STATIC_FLAGS := -C target-feature=+crt-static
# Panic messages name source files, and must not name the builder's directories.
STATIC_FLAGS += $$(printf -- '--remap-path-prefix=%s= ' "$${CARGO_HOME:-$$HOME/.cargo}"/registry/src/*/)
ifeq ($(TARGET),x86_64-unknown-linux-gnu)
# lld, which is Rust's default there, folds identical functions. From 2.36, glibc takes packed relocations.
LINK_FLAGS := -C link-arg=-Xlinker -C link-arg=--icf=all
LINK_FLAGS += $(shell getconf GNU_LIBC_VERSION | awk -F. '$$2 >= 36 { print "-C link-arg=-zpack-relative-relocs" }')
endif

.PHONY: demo test static test-live test-live-5 test-live-6 record test-clients test-chroot lint docs charts bench coverage dist vendor windows test-windows

demo:
	@cargo test --locked --quiet --test demo

test:
	cargo test --locked

# The explicit target keeps the flag away from build scripts and procedural macros.
static:
	cargo fetch --locked --target $(TARGET)
	RUSTFLAGS="$(STATIC_FLAGS)" cargo rustc --locked --release --target $(TARGET) --bin $(NAME) -- $(LINK_FLAGS)
	mkdir -p target/dist
	cp target/$(TARGET)/release/$(NAME) $(STATIC)

# Needs MinGW and NASM. Where rustup has not installed the target, the standard library is built from its source.
windows: HAS_TARGET = $(wildcard $(shell rustc --print sysroot)/lib/rustlib/$(WINDOWS))
windows:
	$(if $(HAS_TARGET),cargo build,RUSTC_BOOTSTRAP=1 cargo build -Zbuild-std) --locked --release --target $(WINDOWS)
	mkdir -p target/dist
	cp target/$(WINDOWS)/release/$(NAME).exe target/dist

test-windows: windows
	$(LIVE) tests/windows/wine.sh python3 tests/windows/check.py $(STATIC).exe

# Both Redmines, or the one that REDMINE names. ONLY keeps the tests whose names contain it,
# and SKIP_ON_5 and SKIP_ON_6 skip such tests. SELECT_ON_5=--ignored keeps the tests that have no recording.
# They run in parallel, since each uses about one core. DATABASE=postgresql runs only Redmine 5.
test-live: VERSIONS = $(or $(REDMINE),$(if $(filter postgresql,$(DATABASE)),5,5 6))
test-live:
	$(MAKE) --jobs=2 --keep-going $(if $(word 2,$(VERSIONS)),--output-sync) $(addprefix test-live-,$(VERSIONS))

test-live-5 test-live-6: test-live-%:
	REDMINE=$* $(LIVE) cargo test --locked --no-fail-fast $(if $(ONLY),,--test demo) --test suite -- $(ONLY) \
		$(or $(SELECT_ON_$*),--include-ignored) $(addprefix --skip=,$(SKIP_ON_$*))

record:
	REDMINE=5 RECORD=1 $(LIVE) tests/live/record.sh $(ONLY)

docs:
	UPDATE_SNAPSHOTS=1 cargo test --locked --bins snapshots

test-clients: static $(TOOLS)/python $(TOOLS)/node
	$(LIVE) tests/clients/run.sh $(STATIC) $(TOOLS)

test-chroot: static
	$(LIVE) tests/live/chroot.sh $(STATIC)

lint: $(TOOLS)/python $(TOOLS)/node
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run $(wildcard .ci/packaging/*.sh) $(wildcard tests/*/*.sh)
	rubocop --lint --enable-pending-cops $(wildcard tests/*/*.rb) tests/live/config.ru
	$(TOOLS)/python/bin/ruff check --no-cache --config 'src=[]' tests/clients tests/windows
	$(TOOLS)/python/bin/mypy --strict --cache-dir $(TOOLS)/mypy tests/clients tests/windows
	cp tests/clients/*.mjs $(TOOLS)/node
	cd $(TOOLS)/node && npx eslint .

# Renders the Mermaid charts and the report in Chromium.
charts: static $(TOOLS)/node
	cp tests/clients/*.mjs $(TOOLS)/node
	$(LIVE) node $(TOOLS)/node/charts.mjs $(STATIC) target/charts
	$(LIVE) sh -c 'tests/live/evaluate.sh <tests/clients/report.rb && node $(TOOLS)/node/report.mjs $(STATIC) target/charts'

# ONLY=tasks, targets, projects, scheduling, history, tools or memory runs one part.
bench: static $(TOOLS)/redmine-mcp-server $(TOOLS)/mcp-redmine
	echo 'fn main() {}' | rustc - -O -C strip=symbols -C target-feature=+crt-static -o $(TOOLS)/empty
	cargo test --locked --profile measure --bench bench --no-run
	BINARY=$(CURDIR)/$(STATIC) $(LIVE) cargo test --locked --profile measure --bench bench -- $(ONLY)

# Needs llvm-cov and llvm-profdata of rustc's LLVM version: see docs/development.md.
coverage: $(TOOLS)/bin/cargo-llvm-cov
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" cargo llvm-cov --locked --summary-only --fail-under-lines 80

dist: static
	.ci/packaging/dist.sh $(STATIC) $(TARGET)

vendor:
	.ci/packaging/vendor.sh $(NAME)-$(VERSION)-source

$(TOOLS)/python: tests/clients/requirements.txt
	python3 -m venv $@
	$@/bin/pip install --quiet --requirement $< || { rm -rf $@; exit 1; }
	touch $@

$(TOOLS)/node: tests/clients/package.json
	mkdir -p $@
	cp $< $@
	cd $@ && npm install --engine-strict --silent --no-audit --no-fund || { rm -rf $(CURDIR)/$@; exit 1; }
	touch $@

$(TOOLS)/redmine-mcp-server: PEER := redmine-mcp-server==2.19.0
$(TOOLS)/mcp-redmine: PEER := mcp-redmine==2026.10.15.204909
$(TOOLS)/redmine-mcp-server $(TOOLS)/mcp-redmine:
	python3 -m venv $@
	$@/bin/pip install --quiet $(PEER) || { rm -rf $@; exit 1; }

$(TOOLS)/bin/cargo-llvm-cov:
	cargo install --locked --root $(TOOLS) cargo-llvm-cov@0.9.4
