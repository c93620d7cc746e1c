name: CI
on: [push, pull_request]
jobs:
  check:
    runs-on: ubuntu-latest
    container: gcc:16
    steps:
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Install CMake
        run: |
          micromamba create -y -q -p /opt/cmake -c conda-forge cmake=4.4
          ln -s /opt/cmake/bin/cmake /opt/cmake/bin/ctest /opt/cmake/bin/cpack /usr/local/bin
      - name: Give Clang this GCC's library
        run: |
          mkdir -p /usr/lib/llvm-22/bin
          echo "--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")" >/usr/lib/llvm-22/bin/x86_64-pc-linux-gnu.cfg
      - run: bash .ci/run
