PYTHON ?= python3
RANKS ?= 2
JOBS ?= 2
BENCH ?= product
OPTIONS ?= -mat_type sellcuda -ksp_type cgcuda -pc_type amgcuda -ksp_monitor

DEFAULT_MATRIX := ../shared/data/matrices/bcsstk16.mtx.gz
DEFAULT_PROBLEM := poisson
ifeq ($(MATRIX)$(PROBLEM),)
  MATRIX := $(wildcard $(DEFAULT_MATRIX))
  ifeq ($(MATRIX),)
    PROBLEM := $(DEFAULT_PROBLEM)
    NOTICE := $(DEFAULT_MATRIX) is absent: solving the built-in $(PROBLEM) problem instead.
  endif
endif
SYSTEM = $(strip $(if $(MATRIX),"$(MATRIX)") $(if $(PROBLEM),-problem $(PROBLEM)))

IN_ENV := . .env/activate &&

# All ranks are on this machine, and Open MPI's TCP transport complains about some networks.
export OMPI_MCA_btl ?= self,sm

.PHONY: help env solve test test-full test-gpu lint kernels bench clean

help:
	@echo 'make solve      solve a system; set MATRIX or PROBLEM, RANKS, OPTIONS'
	@echo 'make test       run the quick tests in JOBS processes; ARGS go to pytest'
	@echo 'make test-full  run all the tests, in JOBS processes'
	@echo 'make test-gpu   run the few tests that launch every kernel on a GPU'
	@echo 'make lint       check style and types'
	@echo 'make kernels    compile every CUDA kernel'
	@echo 'make bench      time BENCH: product, or another that docs/benchmarks.md lists; ARGS go to it'
	@echo 'make env        only build ./.env; then ". .env/activate" puts it in your shell'
	@echo 'make clean      remove ./.env and what builds and tests leave'

env:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 8))' || \
	  { echo 'error: need Python 3.8 or later: make PYTHON=/path/to/python3' >&2; exit 1; }
	@$(PYTHON) -m tools.environment $(EXTRA_PACKAGES)

# Each process gets one BLAS thread, or their threads compete for the cores.
solve test test-full test-gpu: export OMP_NUM_THREADS ?= 1
solve: env
	$(if $(NOTICE),@echo '$(NOTICE)')
	$(IN_ENV) mpiexec -n $(RANKS) mattypes solve $(SYSTEM) $(OPTIONS) $(ARGS)

test: env
	$(IN_ENV) python -m pytest -m 'not slow' -n $(JOBS) --dist worksteal $(ARGS)

# The long soak measures the free memory of the whole GPU, so it runs alone.
# pytest's status is 5 if ARGS choose no test, which is an error only if that holds for both parts.
test-full: env
	$(IN_ENV) python -m pytest -m 'not alone' -n $(JOBS) --dist worksteal $(ARGS); shared=$$?; \
	  python -m pytest -m alone $(ARGS); \
	  case $$shared,$$? in 0,0|0,5|5,0) ;; *) exit 1;; esac

# Most of its time goes to compiling kernels, which takes one core in each process.
test-gpu: env
	$(IN_ENV) MATTYPES_REQUIRE_GPU=1 python -m pytest -m 'quick_gpu and gpu' --unlaunched \
	  -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: env
	$(IN_ENV) ruff check .
	$(IN_ENV) ruff format --check .
	$(IN_ENV) mypy

kernels: env
	$(IN_ENV) python -m pytest tests/backend/test_kernels_compile.py $(ARGS)

bench: env
	$(IN_ENV) python -m benchmarks.$(BENCH) $(ARGS)

clean:
	rm -rf .env build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -prune -exec rm -rf {} +
