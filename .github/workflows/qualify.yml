# Sources, downloads and images change under a catalog that stands still, so each series is tried once a week.
name: Qualify the catalog

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container: debian:12
    outputs:
      series: ${{ steps.series.outputs.list }}
    steps:
      - uses: actions/checkout@v4
      - run: deploy/make_packages.sh
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/packages/*.deb
      - name: List the catalog's series
        id: series
        run: |
          list=$(sed -nE 's/^latest = "([0-9]+\.[0-9]+)\..*/"\1"/p' common/catalog/data/tensorflow.toml | paste -sd,)
          echo "list=[$list]" >>"$GITHUB_OUTPUT"

  qualify:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      # Registries limit the pulls of one address.
      max-parallel: 4
      matrix:
        series: ${{ fromJSON(needs.packages.outputs.series) }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Install Wheelfarm, and make room for a worker
        run: |
          sudo apt-get update && sudo apt-get install --yes ./wheelfarm_*.deb
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /opt/hostedtoolcache /usr/local/.ghcup
          wheelfarm-worker --check
          # A preflight compiles nothing, and a runner lacks the 60 GB that a build needs.
          mkdir -p ~/.local/state/wheelfarm && cd ~/.local/state/wheelfarm
          echo 'catalogs = ["runner.toml"]' >coordinator.toml
          printf '%s\n' '[[project]]' 'name = "tensorflow"' 'like = "tensorflow"' 'disk_mb = 15000' >runner.toml
      - name: Prepare the toolchain, configure, and fetch the dependencies
        env:
          SERIES: ${{ matrix.series }}
        run: wheelfarm admin qualify "$SERIES"
      - name: Print the log
        if: failure()
        run: wheelfarm logs 1
