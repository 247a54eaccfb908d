PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check

.PHONY: vscode vscode-check vscode-walk demo test guest cuda lint docs bench

# The demo has a server of its own, and leaves nothing running.
demo: $(VENV)/.demo
	@export PATH="$(BIN):$$PATH" CORRAL_HOME="$(CURDIR)/build/demo" CORRAL_URL=; cd examples/digits; \
	corral run job.yaml && echo && corral ls --limit 1; code=$$?; corral server stop 2>/dev/null; exit $$code

test: $(VENV)/.dev
	"$(BIN)/pytest" -n 3 --dist worksteal

# systemd and a Kubernetes node, in an emulated machine. It needs root, and is too slow for CI.
guest: $(VENV)/.dev
	CORRAL_GUEST=1 "$(BIN)/pytest" tests/guest
	CORRAL_GUEST=1 "$(BIN)/pytest" tests/contract -k guest

# Jobs on a real NVIDIA GPU, which nothing else may use meanwhile.
cuda: $(VENV)/.dev
	$(INSTALL) torch
	CORRAL_CUDA=1 "$(BIN)/pytest" tests/cuda

lint: $(VENV)/.dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: $(VENV)/.dev
	"$(BIN)/corral" schema > docs/job.schema.json
	"$(BIN)/python" docs/render_commands.py > docs/commands.md

bench: $(VENV)/.dev
	"$(BIN)/python" benchmarks/overhead.py
	"$(BIN)/python" benchmarks/slurm.py
	"$(BIN)/python" benchmarks/load.py
	"$(BIN)/python" benchmarks/scheduler.py
	"$(BIN)/python" benchmarks/upload.py
	"$(BIN)/python" benchmarks/volumes.py
	"$(BIN)/python" benchmarks/million.py
	"$(BIN)/python" benchmarks/portal.py
	"$(BIN)/python" benchmarks/portal_logs.py
	"$(BIN)/python" benchmarks/metering.py
	"$(BIN)/python" benchmarks/usage.py
	"$(BIN)/python" benchmarks/scrape.py
	"$(BIN)/python" benchmarks/binding.py
	"$(BIN)/python" benchmarks/failover.py
	"$(BIN)/python" benchmarks/cleaning.py
	"$(BIN)/python" benchmarks/backup.py

# The extension, as dist/corral.vsix. It needs Node 20.
vscode: vscode/node_modules/.package-lock.json
	cd vscode && npm run --silent build

vscode-check: vscode
	cd vscode && npm run --silent lint && npm test --silent

# The packaged extension in real VS Code. It needs Chromium and micromamba.
vscode-walk: vscode .code-server/bin/code-server $(VENV)/.dev
	CORRAL_VSCODE=1 "$(BIN)/pytest" tests/vscode/walk/$(ONLY)

vscode/node_modules/.package-lock.json: vscode/package-lock.json
	cd vscode && npm ci --ignore-scripts --no-audit --no-fund --loglevel error

.code-server/bin/code-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.code-server" --channel conda-forge code-server=4.114

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Corral needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.demo: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --no-compile --editable . scikit-learn
	@touch $@

$(VENV)/.dev: pyproject.toml requirements-dev.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable ".[kubernetes,postgres]" --requirement requirements-dev.txt
	@touch $@
