name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # .ci/install names Debian's packages. On Ubuntu, Chromium is a snap.
      image: rust:1.95-bookworm
      # .ci/test-hosts makes network namespaces and mounts. The init reaps what the tests kill.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          # .ci/test-release builds an earlier commit.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # .ci/packages clones it, for which git checks this folder.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE/.git"
      - run: .ci/run
