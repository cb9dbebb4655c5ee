name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  debian:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y bzip2 ca-certificates
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  thorough:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test.sh thorough

  # A hosted Mac is a virtual machine with no Neural Engine, but it has Apple's framework.
  macos:
    runs-on: macos-15
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: scripts/quickstart.sh
      - name: Compare the framework's selectors and type encodings with ours
        run: build/ane-train doctor --probe interface
      - run: scripts/test.sh --all
        if: ${{ !cancelled() }}
      - name: Install the Homebrew formula
        run: packaging/homebrew.sh && brew test local/ane-train/ane-train
        if: ${{ !cancelled() }}
