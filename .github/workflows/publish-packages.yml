# Run this from a release's tag. npm's trusted publishing goes by this file's name and the environment's.
name: Publish packages

on:
  workflow_dispatch:
    inputs:
      publish:
        description: Upload to npm. Otherwise this is a dry run
        type: boolean
        default: false

permissions:
  contents: read

concurrency: publish-packages

jobs:
  npm:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: packages-publish
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: python3 scripts/check_tag.py "$GITHUB_REF_NAME"
      # Trusted publishing needs npm 11.5.1, which comes with this Node.js.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - run: gh release download "$GITHUB_REF_NAME" --dir dist
        env:
          GH_TOKEN: ${{ github.token }}
      - run: python3 scripts/npm_pack.py dist
      - uses: actions/upload-artifact@v7
        with:
          name: npm
          path: dist/npm
      - run: python3 scripts/npm_publish.py dist/npm ${{ inputs.publish && '--publish' || '' }}
