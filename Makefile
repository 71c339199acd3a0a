PYTHON ?= python3
# More packages for the test environment, such as WITH=torch. Tests that need torch skip without it.
WITH ?=
# The CuPy extra for test-gpu: cuda12 or cuda13.
CUDA ?= cuda12
TEST_EXTRAS := plot,dask,testing,progress
PYTEST = SCIPY_ARRAY_API=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(<D)/bin/python -m pytest -q

.PHONY: demo test test-long test-oldest test-gpu lint doc bench clean
.DELETE_ON_ERROR:

demo: .venv-demo/ready
	$(<D)/bin/python doc/demo.py

test: .venv-test/ready
	$(if $(WITH),$(<D)/bin/python -m pip install -q $(WITH))
	$(PYTEST) -n auto --maxprocesses 4

test-long: .venv-test/ready
	HYPOTHESIS_PROFILE=long $(PYTEST) -n auto -m hypothesis

# The simulations that count misses are slow, and `make test` has them.
test-oldest: .venv-oldest/ready
	$(PYTEST) -n auto --maxprocesses 4 tests/classes tests/classify tests/episodes tests/pairs tests/fewshot tests/package \
		-k "not misses and not as_often"

test-gpu: .venv-gpu/ready
	$(PYTEST) --gpu

lint: .venv-test/ready
	$(<D)/bin/ruff check .
	$(<D)/bin/ruff format --check .
	$(<D)/bin/mypy

doc: .venv-doc/ready
	$(<D)/bin/sphinx-build -q -W --keep-going -b html doc doc/_build/html

bench: .venv-bench/ready
	$(if $(WITH),$(<D)/bin/python -m pip install -q $(WITH))
	$(<D)/bin/python benchmarks/speed.py

clean:
	rm -rf .venv-* build doc/_build doc/auto_examples doc/generated

install_demo := -e ".[plot]"
install_test := -e ".[$(TEST_EXTRAS)]" --group test --group peers --group lint
install_oldest := -e ".[plot,testing,progress]" --group test --group oldest
install_gpu := -e ".[$(TEST_EXTRAS),$(CUDA)]" --group test
install_doc := -e ".[plot,testing]" --group doc
install_bench := -e ".[progress]" --group bench

.venv-%/ready: pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'skdircol needs Python 3.11 or later: make PYTHON=python3.12 ...')"
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q "pip>=25.1"
	$(@D)/bin/python -m pip install -q $(install_$*)
	touch $@
