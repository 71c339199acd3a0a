PYTHON ?= python3
# More packages for the test environment, such as WITH=torch. Tests that need torch skip without it.
WITH ?=
# The CuPy extra for test-gpu: cuda12 or cuda13.
CUDA ?= cuda12
TEST_EXTRAS := plot,dask,testing,progress,onnx
PYTEST = SCIPY_ARRAY_API=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(<D)/bin/python -m pytest -q
# Compiling every module of every package takes longer than installing it, and few are imported.
INSTALL = $(@D)/bin/python -m pip install -q --no-compile
# So Python must save what it compiles, or each worker process would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-oldest test-wheel test-gpu lint doc bench clean
.PHONY: .venv-test/with .venv-bench/with
.DELETE_ON_ERROR:

demo: .venv-demo/ready
	$(<D)/bin/python doc/demo.py

test: .venv-test/with
	$(PYTEST) -n auto --maxprocesses 4 -m "not long"

test-long: .venv-test/with
	HYPOTHESIS_PROFILE=long $(PYTEST) -n auto -m "hypothesis or simulation or long"

# The demo and the simulations that count misses are slow, and `make test` has them.
test-oldest: .venv-oldest/ready
	$(PYTEST) -n auto --maxprocesses 4 tests/classes tests/classify tests/episodes tests/pairs tests/fewshot tests/tags tests/package \
		-m "not simulation" -k "not (misses or as_often or _cover or rarely or the_demo)"

# The wheel, with no extra, runs the README's examples. -I keeps the source folder off the path.
test-wheel:
	$(PYTHON) -m venv --clear .venv-wheel
	.venv-wheel/bin/python -m pip install -q --no-compile .
	.venv-wheel/bin/python -I -m doctest -o ELLIPSIS -o NORMALIZE_WHITESPACE README.rst

test-gpu: .venv-gpu/ready
	$(PYTEST) --gpu

lint: .venv-test/with
	$(<D)/bin/ruff check .
	$(<D)/bin/ruff format --check .
	$(<D)/bin/mypy

doc: .venv-test/with
	$(<D)/bin/sphinx-build -q -W --keep-going -b html doc doc/_build/html

bench: .venv-bench/with
	$(<D)/bin/python benchmarks/speed.py

clean:
	rm -rf .venv-* build doc/_build doc/auto_examples doc/generated

install_demo := -e ".[plot]"
install_test := -e ".[$(TEST_EXTRAS)]" --group test --group peers --group lint --group doc
install_oldest := -e ".[plot,testing,progress]" --group test --group oldest
install_gpu := -e ".[$(TEST_EXTRAS),$(CUDA)]" --group test
install_bench := -e ".[progress,onnx]" --group bench

.venv-%/ready: pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'skdircol needs Python 3.11 or later: make PYTHON=python3.12 ...')"
	$(PYTHON) -m venv $(@D)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) $(install_$*)
	touch $@

.venv-test/with .venv-bench/with: %/with: %/ready
	$(if $(WITH),$(INSTALL) $(WITH))
