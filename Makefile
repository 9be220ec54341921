# `check`, `build`, `demo` and `bench` need Rust, git and a C compiler. The rest also need Python 3.11 and Node.js.

CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
FLAGS := --locked --target-dir $(TARGET_DIR)
TOOLS := $(TARGET_DIR)/tools
LINT := $(TOOLS)/lint/bin
HOST = $(shell rustc --print host-tuple)
REPORTERS := src/gate/reporters
OLDEST_GLIBC := 2.17

.PHONY: check build demo bench check-scripts dist smoke fakes

check:
	$(CARGO) fmt --check
	$(CARGO) clippy $(FLAGS) --all-targets -- --deny warnings
	$(CARGO) test $(FLAGS)

build:
	$(CARGO) build $(FLAGS) --release
	mkdir -p bin
	install $(TARGET_DIR)/release/bib bin/bib

demo: fakes
	$(TARGET_DIR)/debug/examples/demo $(TARGET_DIR)/debug/bib

bench: build
	$(CARGO) run $(FLAGS) --release --example bench -- bin/bib

# Lints and tests everything that is not Rust.
check-scripts: $(TOOLS)/lint/installed npm/node_modules/.package-lock.json
	shellcheck install.sh .ci/run scripts/*.sh $(REPORTERS)/shim.sh
	$(LINT)/ruff format --check scripts $(REPORTERS)
	$(LINT)/ruff check scripts $(REPORTERS)
	cd scripts && "$(abspath $(LINT))/mypy" . ../$(REPORTERS)
	cd npm && npm run --silent lint
	$(LINT)/check-jsonschema --builtin-schema github-actions action.yml
	$(LINT)/check-jsonschema --builtin-schema github-workflows .github/workflows/*.yml deploy/workflow.yml
	if command -v actionlint; then actionlint .github/workflows/*.yml deploy/workflow.yml; \
	else echo 'passed over: actionlint is not installed'; fi
	$(LINT)/kubernetes-validate --strict deploy/kubernetes.yaml
	cd scripts && python3 -m unittest

# This machine's release archive, in `dist`. Zig links against an older glibc than the machine has.
ifeq ($(shell uname -s),Linux)
dist: $(TOOLS)/release/installed
	PATH="$(abspath $(TOOLS))/release/bin:$$PATH" $(CARGO) zigbuild $(FLAGS) --release --target $(HOST).$(OLDEST_GLIBC)
	python3 scripts/archive.py $(TARGET_DIR)/$(HOST)/release/bib dist --glibc $(OLDEST_GLIBC)
else
dist:
	$(CARGO) build $(FLAGS) --release
	python3 scripts/archive.py $(TARGET_DIR)/release/bib dist
endif

# Installs that archive in each way that users do, and takes an issue to a pull request with each.
smoke: dist fakes
	python3 scripts/smoke.py dist $(TARGET_DIR)/debug/examples/demo

fakes:
	$(CARGO) build $(FLAGS) --bin bib --example demo

$(TOOLS)/%/installed: scripts/requirements-%.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

npm/node_modules/.package-lock.json: npm/package-lock.json
	cd npm && npm ci --ignore-scripts --no-audit --no-fund
