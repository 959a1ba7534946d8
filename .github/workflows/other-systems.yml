# Goes round a project's loop on real Windows and macOS. It has been checked with actionlint, and has never run.
name: Windows and macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  loop:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: python -m pip install ".[openvino]" pytest hypothesis odfpy pympi-ling xlwt
      - name: Go round the loop
        run: python .ci/use_project.py loop "${{ runner.temp }}/loop"
      - name: Test storage, cases and labels
        run: python -m pytest -m "not slow" tests/storage tests/cases tests/labels
