# A tag such as v0.2.0 publishes the image, the chart and the wheel of that version.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version of the package and of the chart
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          has() { grep -qxF "$2" "$1" || { echo "::error file=$1::The tag $GITHUB_REF_NAME needs the line: $2"; exit 1; }; }
          has src/fleetshare/__init__.py "__version__ = \"$version\""
          has charts/fleetshare/Chart.yaml "version: $version"
          has charts/fleetshare/Chart.yaml "appVersion: $version"
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - name: Build the wheel
        run: |
          python3 -m venv "$RUNNER_TEMP/build"
          "$RUNNER_TEMP/build/bin/pip" install --constraint constraints.txt build hatchling
          "$RUNNER_TEMP/build/bin/python" -m build --no-isolation --wheel
      - name: Package the chart, with the published image as its default
        env:
          IMAGE: ${{ steps.names.outputs.image }}
          VERSION: ${{ steps.names.outputs.version }}
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" charts/fleetshare/values.yaml
          helm package charts/fleetshare --destination dist
          helm template "dist/fleetshare-$VERSION.tgz" --namespace fleetshare-system | grep -F "$IMAGE:$VERSION"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  registry:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.package.outputs.image }}
      VERSION: ${{ needs.package.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Build the image, and start it
        run: |
          docker build --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm --read-only --network none "$IMAGE:$VERSION" --version | grep -F "$VERSION"
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$IMAGE:$VERSION"
          helm push "dist/fleetshare-$VERSION.tgz" "oci://${IMAGE%/*}/charts"

  release:
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Publish the release, with the wheel and the chart
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
