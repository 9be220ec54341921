# Copy this to .github/workflows/bib.yml, and add the secret OPENAI_API_KEY.
name: bib

# An event only wakes bib, which then asks GitHub what there is to do and whom to trust.
on:
  issues:
    types: [opened, reopened, labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  # For what no event announces here: red CI, conflicts and retries that have come due.
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions: {}

jobs:
  work:
    # Bots, bib among them, wake nobody. A review of a fork's pull request gets neither secrets nor write access.
    if: >-
      github.event_name == 'schedule' || (github.event.sender.type != 'Bot' &&
      (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository))
    strategy:
      fail-fast: false
      matrix:
        worker: [1, 2]
    # However many events arrive, each worker has one run going and at most one waiting.
    concurrency: bib-${{ matrix.worker }}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    permissions:
      contents: write
      issues: write
      pull-requests: write
      actions: read
      checks: read
      statuses: read
    steps:
      # There is no checkout: bib clones for itself, and runs the project's code only in its sandbox.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      # Install here any toolchain that the project's checks need.
      - uses: BrokkAi/issue-bot@v1.0.0
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          limit: 3
          settings: |
            {"labels": ["bib"], "timeout": "45m"}
          # With both of these set, bib acts as your GitHub App, and its pull requests start CI by themselves.
          app-client-id: ${{ vars.BIB_APP_CLIENT_ID }}
          app-private-key: ${{ secrets.BIB_APP_PRIVATE_KEY }}
