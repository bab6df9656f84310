PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check
SOURCES := pyproject.toml constraints.txt

.PHONY: demo install test test-fast chaos bench lint proto clean

demo: install
	@$(BIN)/opsee foreman demo

install: .venv/installed

test: .venv/dev .tools/vendor-clis .tools/programs .tools/wheels/fetched
	$(BIN)/pytest -n 3 --dist worksteal --durations=30 $(PYTEST_ARGS)

test-fast: .venv/dev
	$(BIN)/pytest -n 2 tests/unit tests/integration $(PYTEST_ARGS)

chaos: .venv/dev
	$(BIN)/python -m tests.chaos $(CHAOS_ARGS)

bench: .venv/bench
	$(BIN)/python -m bench $(BENCH_ARGS)

lint: .venv/bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Regenerates the API's stubs. A test fails if they are stale. protoc has them import each other
# from the folder of the .proto files, so sed points them at their own.
STUBS ?= foreman/api/generated
proto: .venv/dev
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && \
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I. foreman/api/proto/*.proto \
		--python_out="$$out" --grpc_python_out="$$out" \
		--mypy_out=quiet:"$$out" --mypy_grpc_out=quiet,only_sync:"$$out" && \
	rm -f "$(STUBS)"/*_pb2* && \
	for stub in "$$out"/foreman/api/proto/*; do \
		sed 's/foreman\.api\.proto/foreman.api.generated/g' "$$stub" > "$(STUBS)/$${stub##*/}"; \
	done

clean:
	rm -rf .venv .tools

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(PIP) install --constraint constraints.txt --editable .
	@touch $@

.venv/dev: $(SOURCES) | $(BIN)/pip
	$(PIP) install --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed

.venv/bench: $(SOURCES) | $(BIN)/pip
	$(PIP) install --constraint constraints.txt --editable '.[dev,bench]'
	@touch $@ .venv/dev .venv/installed

# The pinned vendor CLIs. Without npm, the tests that need them skip and say why.
.tools/vendor-clis: tests/vendor-clis.txt
	@mkdir -p .tools
	@if command -v npm >/dev/null; then \
		npm install --prefix .tools --no-save --no-audit --no-fund $$(grep -v '^#' $<) && touch $@; \
	else echo "npm is not installed, so the vendor CLIs are not either."; fi

# Gitea, grpcurl, docker-compose and toolchains, from conda-forge. Without micromamba, their tests skip.
.tools/programs: tests/programs.txt
	@mkdir -p .tools
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/conda" --override-channels \
			--channel conda-forge $$(grep -v '^#' $<) && touch $@; \
	else echo "micromamba is not installed, so Gitea is not either."; fi

# Fetched here so that the packaging tests can install with no network.
.tools/wheels/fetched: $(SOURCES) | .venv/dev
	$(PIP) download --constraint constraints.txt --dest $(@D) . hatchling
	@touch $@
