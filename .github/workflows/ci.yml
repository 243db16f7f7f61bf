name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The set-up for Windows installs Debian in a folder, which needs root and Debian's keys.
      - run: sudo apt-get update && sudo apt-get install --yes debootstrap debian-archive-keyring
      - run: sudo --preserve-env env "PATH=$PATH" make dist test-dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  windows-msvc:
    runs-on: windows-2022
    timeout-minutes: 90
    env:
      PYTHONUTF8: "1"
      PYTHONPATH: ${{ github.workspace }}/build/release/python
      ORTLANE_CLI: ${{ github.workspace }}/build/release/bin/ortlane.exe
      ORTLANE_MODELS: ${{ github.workspace }}/build/models
      ORTLANE_CACHE_DIR: ${{ github.workspace }}/build/cache
      CMAKE_PREFIX_PATH: ${{ github.workspace }}/build/vcpkg/x64-windows-static-md
      CMAKE_LIBRARY_PATH: ${{ github.workspace }}/build/vcpkg/x64-windows-static-md/lib/manual-link
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: ilammy/msvc-dev-cmd@v1
      - name: Install the dependencies
        run: |
          python -m pip install -r requirements-build.txt -r tests/windows/requirements.txt
          vcpkg install miniz gtest --triplet x64-windows-static-md --x-install-root build/vcpkg
          python -c "import onnxruntime; print(f'ORTLANE_RUNTIME={onnxruntime.__path__[0]}/capi')" >> "$GITHUB_ENV"
      # Not in bash, whose PATH has another program called link.
      - name: Build
        shell: cmd
        run: >
          cmake -S . -B build/release -G Ninja -DCMAKE_BUILD_TYPE=Release
          -DCMAKE_C_COMPILER=cl -DCMAKE_CXX_COMPILER=cl -DORTLANE_BUILD_TESTS=ON -DORTLANE_BUILD_PYTHON=ON
          && cmake --build build/release
      - name: Get the models
        run: |
          python bench/models.py fetch build/models
          python bench/models.py generate build/models
          python tests/vectors/generate.py minilm build/models
      - name: Test C++ and C
        run: |
          build/release/bin/ortlane_tests --gtest_brief=1 --gtest_filter=-*cuda
          build/release/bin/c_vectors build/release/vectors manifest.txt cpu
      - name: Test the command and Python
        run: >
          python -m pytest -q -m "not linux" tests/cli tests/windows/test_windows.py
          tests/python/test_{cancel,pipeline,rewrites,sequence}.py
          tests/python/test_model_{batching,dlpack,futures,in_place,inputs,loading,runs,slots,tuning,values}.py
