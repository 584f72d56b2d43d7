# For a tag such as v1.2.3: publishes wheels, archives and the image. The repository needs the variables IMAGE and
# IMAGE_USER, the secret IMAGE_PASSWORD, and to be a trusted publisher of the Python package.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: scripts/package
      # It builds in a container with glibc 2.28, so that the wheel runs on old systems.
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: --release --out dist --target-dir target/wheel
          before-script-linux: dnf install -y perl-core
      - run: pipx run --spec dist/*.whl tracelake demo --no-serve
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md." && rm dist/*.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: pypa/gh-action-pypi-publish@release/v1
  image:
    needs: build
    runs-on: ubuntu-24.04
    env:
      IMAGE: ${{ vars.IMAGE }}
      IMAGE_USER: ${{ vars.IMAGE_USER }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --file deploy/Dockerfile --tag "$IMAGE:$GITHUB_REF_NAME" .
      - run: docker login --username "$IMAGE_USER" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD" && docker push "$IMAGE:$GITHUB_REF_NAME"
        env:
          PASSWORD: ${{ secrets.IMAGE_PASSWORD }}
