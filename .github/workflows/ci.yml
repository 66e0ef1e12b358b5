name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
        shell: bash -el {0}

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        engine: [elasticsearch, opensearch]
    steps:
      - uses: actions/checkout@v4
      - run: docker compose --profile ${{ matrix.engine }} up --build --wait
      - run: >-
          curl --silent --show-error --fail --retry 30 --retry-delay 2 --retry-all-errors
          http://127.0.0.1:19200/books/_doc/1
