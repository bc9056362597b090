name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests make namespaces, mounts and control groups.
      options: --privileged --init
    steps:
      - name: Install git
        run: |
          apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
          git config --global safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - name: Run the linters and the tests
        # The runner has neither nvcc nor micromamba. Without CI, the tests that need them skip instead of failing.
        run: |
          unset CI
          tests/lint/run.sh --quick
          tests/run.sh
          tests/lint/run.sh --tidy

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - run: deploy/make_packages.sh
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/packages

  ubuntu:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Build the sample from the Debian package, as an ordinary user under AppArmor
        run: |
          sudo apt-get update && sudo apt-get install --yes ./wheelfarm_*.deb
          wheelfarm build --sample
      - name: Build it from the wheel
        run: |
          python3 -m venv venv && venv/bin/pip install wheelfarm-*.whl
          programs=$(echo "$PWD"/venv/lib/python*/site-packages/wheelfarm/programs)
          sudo "$programs/share/wheelfarm/apparmor/allow_worker.sh" "$programs/bin/wheelfarm-worker"
          venv/bin/python -c 'import wheelfarm; print(wheelfarm.Farm().build(sample=True, force=True))'

  install:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        image: ["almalinux:8", "almalinux:9", "ubuntu:20.04", "ubuntu:22.04", "ubuntu:24.04", "debian:13"]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Build the sample from the archive
        env:
          IMAGE: ${{ matrix.image }}
        run: |
          mkdir unpacked && tar --extract --strip-components=1 --directory unpacked --file wheelfarm-*.tar.gz
          docker run --rm --privileged --env DEBIAN_FRONTEND=noninteractive --volume "$PWD/unpacked:/opt/wheelfarm:ro" \
            "$IMAGE" sh -ec '
              if command -v dnf; then dnf install --assumeyes findutils gcc-c++ tar
              else apt-get update && apt-get install --yes ca-certificates g++; fi
              cd /tmp && /opt/wheelfarm/bin/wheelfarm build --sample'
