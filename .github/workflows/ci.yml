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

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    container:
      # Debian, as root: `.ci/run` then installs the browser and the network tools itself.
      image: python:${{ matrix.python }}-bookworm
      # For the test across network namespaces, and for Chromium's shared memory.
      options: --privileged --shm-size 2g
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: bash .ci/run
