name: Elasticsearch

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        version: [7.17.29, 8.19.21, 9.2.0]
    services:
      elasticsearch:
        image: docker.elastic.co/elasticsearch/elasticsearch:${{ matrix.version }}
        env:
          discovery.type: single-node
          xpack.security.enabled: "false"
          cluster.routing.allocation.disk.threshold_enabled: "false"
          ES_JAVA_OPTS: -Xms1g -Xmx1g
        ports: ["127.0.0.1:9200:9200"]
        options: >-
          --health-cmd "curl --silent --fail http://127.0.0.1:9200/_cluster/health"
          --health-interval 5s --health-retries 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      # PostgreSQL comes from conda-forge. Tests that stop an engine start one of their own.
      - run: scripts/test --locked --no-fail-fast
        shell: bash -el {0}
        env:
          SEARCH_ENGINE: elasticsearch
          ELASTICSEARCH_VERSION: ${{ matrix.version }}
          TEST_SEARCH_URL: http://127.0.0.1:9200
