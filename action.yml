name: bib
description: Gives a coding agent a focused attempt at GitHub issues, checks the result, and opens draft pull requests
branding:
  icon: git-pull-request
  color: green

inputs:
  settings:
    description: bib's configuration, as JSON
    default: "{}"
  limit:
    description: The most pieces of work to do in one run
    default: "3"
  token:
    description: The GitHub token, unless an app is given
    default: ${{ github.token }}
  app-client-id:
    description: The client id of a GitHub App to act as
  app-private-key:
    description: That app's private key, in PEM form
  version:
    description: The release to install if `bib` is not on PATH. By default, the action's own

outputs:
  results:
    description: A JSON array with the `issue`, `status` and `url` of each piece of work
    value: ${{ steps.work.outputs.results }}

runs:
  using: composite
  steps:
    - name: Prepare the sandbox
      if: runner.os == 'Linux' && runner.environment == 'github-hosted' && !job.container.id
      shell: bash
      run: sh "$GITHUB_ACTION_PATH/scripts/prepare-runner.sh"

    - name: Install bib
      shell: bash
      env:
        BIB_VERSION: ${{ inputs.version }}
      run: sh "$GITHUB_ACTION_PATH/scripts/action-install.sh"

    - name: Work
      id: work
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_LIMIT: ${{ inputs.limit }}
        INPUT_APP_CLIENT_ID: ${{ inputs.app-client-id }}
        INPUT_APP_PRIVATE_KEY: ${{ inputs.app-private-key }}
      run: exec python3 "$GITHUB_ACTION_PATH/scripts/action.py"
