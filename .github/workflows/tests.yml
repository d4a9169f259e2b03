name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      OMP_NUM_THREADS: "1"
      # The tests read and write text without naming an encoding.
      PYTHONUTF8: "1"
    steps:
      # Stored specimens are compared byte for byte.
      - name: Keep line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock

      # PyPI's torch for Linux brings 5 GB of CUDA libraries.
      - name: Install torch for the CPU
        if: runner.os == 'Linux'
        run: python -m pip install --no-deps -c requirements.lock torch --index-url https://download.pytorch.org/whl/cpu
      # Tests skip where these are missing.
      - name: Install the programs that some tests use
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends espeak-ng libimage-exiftool-perl
      - name: Install divcap
        run: python -m pip install -c requirements.lock -e '.[dev]'

      - name: Lint
        if: runner.os == 'Linux'
        run: |
          ruff check .
          ruff format --check .
          lint-imports --no-cache
          mypy
      - name: Test
        run: python -m pytest -q -n auto --maxprocesses 4 --dist loadfile
      - name: Caption the sample
        if: ${{ !cancelled() }}
        run: divcap caption samples/sample.mp4 --model fast
