# make recipe=NAME [data=DIR] [args="--jobs 2"] [docker=1]
# make predict audio=FILE [speakers=N or turns=FILE] [checked=FILE] [model=FOLDER] [args="--tier Anna"]
recipe ?= demo
data ?= $(or $(HTKWRAP_DATA),data)
model ?= models/general
PYTHON ?= python3
# Under another name, so that a dry run does not start it.
AGAIN := $(MAKE)
BIN := .venv/bin
ARCHIVE := docker/HTK-3.4.1.tar.gz
IMAGE := htkwrap-with-htk
# On Linux, PyPI's PyTorch brings gigabytes of CUDA. Without a GPU take the CPU build: from wherever pip
# already looks, or else from PyTorch's own index.
TORCH := torch==2.13.0+cpu
CPU_TORCH = [ "$$(uname)" != Linux ] || nvidia-smi >/dev/null 2>&1 \
  || $(BIN)/pip install --quiet --constraint requirements.lock "$(TORCH)" 2>/dev/null \
  || $(BIN)/pip install --quiet --no-deps --index-url https://download.pytorch.org/whl/cpu "$(TORCH)"
# In words that even Python 2 understands.
CHECK_PYTHON = $(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
  "htkwrap needs Python 3.11 or later, and %s is %s. Name a newer one, as in: make PYTHON=python3.12" \
  % (sys.executable, sys.version.split()[0]))'

.PHONY: run predict test lint bench docker lock

ifeq ($(filter-out 0,$(docker)),)
run: .venv/with-core
	@extras=$$($(BIN)/htkwrap extras "$(recipe)" $(args)) && for extra in $$extras; do \
	  $(AGAIN) --silent .venv/with-$$extra || exit; done
	@$(BIN)/htkwrap run "$(recipe)" --data "$(data)" $(args)
else
run: docker
	@mkdir -p "$(data)" runs .docker-cache
	docker run --rm --init --platform linux/amd64 --network none --user "$$(id -u):$$(id -g)" \
	  --volume "$(CURDIR):/work:ro" --volume "$(CURDIR)/runs:/work/runs" \
	  --volume "$$(cd "$(data)" && pwd):/data:ro" --volume "$(CURDIR)/.docker-cache:/cache" \
	  $(IMAGE) run "$(recipe)" --engine htk $(args)
endif

# The shell takes the names from its environment, so that quotes and blanks in them stay text.
predict: export AUDIO := $(value audio)
predict: export TURNS := $(value turns)
predict: export SPEAKERS := $(value speakers)
predict: export CHECKED := $(value checked)
predict: .venv/with-encoder $(if $(speakers),.venv/with-speakers)
	@test -n "$$AUDIO" || { echo "Name a recording, as in: make predict audio=interview.m4a"; exit 1; }
	@stem="runs/pages/$$(basename -- "$$AUDIO")"; \
	  $(BIN)/htkwrap predict --scan $${TURNS:+--turns "$$TURNS"} $${SPEAKERS:+--speakers "$$SPEAKERS"} \
	    $${CHECKED:+--checked "$$CHECKED"} --format html --out "$$stem.html" --summary "$$stem.summary.csv" \
	    $(args) -- "$(model)" "$$AUDIO"; \
	  status=$$?; test ! -f "$$stem.html" || echo "Page: $$stem.html"; \
	  test ! -f "$$stem.summary.csv" || echo "Summary: $$stem.summary.csv"; exit $$status

test: .venv/with-test
	$(BIN)/pytest -q -n auto --dist worksteal $(args)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-core .kaldi
	KALDI_BIN="$${KALDI_BIN:-.kaldi/bin}" $(BIN)/python benchmarks/operations.py
	$(BIN)/python benchmarks/commands.py $(args)

docker: | $(ARCHIVE)
	docker build --platform linux/amd64 --file docker/Dockerfile --tag $(IMAGE) .

lock: .venv/with-dev
	$(BIN)/uv pip compile --quiet --universal --upgrade --python-version 3.11 --all-extras --no-annotate \
	  --no-emit-package torch --custom-compile-command "make lock" pyproject.toml --output-file requirements.lock
	sed -i.old -E '/^(nvidia|cuda|triton)/d' requirements.lock && rm requirements.lock.old

$(ARCHIVE):
	@echo "HTK may not be passed on, so you fetch it yourself: register at"
	@echo "https://htk.eng.cam.ac.uk/register.shtml, download HTK-3.4.1.tar.gz and save it as $@."
	@echo "Every recipe also runs without HTK: make recipe=$(recipe)"
	@exit 1

# The yardstick of the benchmarks, which run without it too.
.kaldi:
	-[ -n "$$KALDI_BIN" ] || micromamba create --yes --quiet --prefix ./.kaldi --channel conda-forge "kaldi=*=cpu*"

.venv/with-%: pyproject.toml requirements.lock
	@test -x $(BIN)/pip || { $(CHECK_PYTHON) && $(PYTHON) -m venv .venv; }
	@echo "Installing into .venv" >&2
	@$(if $(filter encoder test dev,$*),$(CPU_TORCH))
	@$(BIN)/pip install --quiet --constraint requirements.lock --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@ .venv/with-core $(if $(filter test dev,$*),$(addprefix .venv/with-,test encoder opensmile speakers))
