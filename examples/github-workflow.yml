# Tests the CMake example on four architectures. Copy it to .github/workflows/, and set the repository variable
# TRAPBOX_GIT to the URL that you install trapbox from.
name: cross-architecture tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: riscv64, triple: riscv64-linux-gnu, compiler: gcc-riscv64-linux-gnu }
          - { arch: aarch64, triple: aarch64-linux-gnu, compiler: gcc-aarch64-linux-gnu }
          - { arch: arm, triple: arm-linux-gnueabihf, compiler: gcc-arm-linux-gnueabihf }
          - { arch: x86_64, triple: x86_64-linux-gnu, compiler: gcc }
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y cmake libclang-dev ${{ matrix.compiler }}
      - id: trapbox
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/trapbox
          key: trapbox-0.1.0
      - if: steps.trapbox.outputs.cache-hit != 'true'
        run: cargo install --locked --git "${{ vars.TRAPBOX_GIT }}" trapbox
      - run: |
          cmake -B build/${{ matrix.arch }} --toolchain toolchain.cmake -DTRIPLE=${{ matrix.triple }} -DCMAKE_BUILD_TYPE=Debug
          cmake --build build/${{ matrix.arch }}
          ctest --test-dir build/${{ matrix.arch }} --output-on-failure
          trapbox test . @${{ matrix.arch }} --junit results.xml
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.arch }}
          path: results.xml
