name: pilotlight rehearsal
description: Check a Flux repository, and rebuild its cluster on kind with placeholders for its secrets.
branding:
  icon: life-buoy
  color: orange

inputs:
  directory:
    description: The checkout that `pilotlight check` reads.
    default: .
  url:
    description: The repository that is rehearsed.
    default: ${{ github.server_url }}/${{ github.repository }}
  ref:
    description: The branch, tag, commit or pull request ref to rehearse.
    default: ${{ github.event.pull_request.head.sha || github.sha }}
  path:
    description: The cluster's folder, if the repository has several.
  token:
    description: A token that may read the repository. Flux on kind gets it too. The default ends with the job, and needs only `contents` set to `read`.
    default: ${{ github.token }}
  age-key:
    description: The age key, to prove that it opens every file. It never enters the cluster.
  include:
    description: Objects to run with their real storage and network, each as KIND/NAMESPACE/NAME, one a line.
  timeout:
    description: How long the rehearsal may take.
    default: 15m

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        # It can key a cache only by a file in the workspace.
        cache: false

    - name: Install pilotlight and kind
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        GOBIN: ${{ runner.temp }}/pilotlight-bin
        CGO_ENABLED: "0"
      run: |
        go install ./cmd/pilotlight
        go install sigs.k8s.io/kind@v0.32.0
        echo "$GOBIN" >>"$GITHUB_PATH"

    - name: Check and rehearse
      shell: bash
      env:
        PILOTLIGHT_URL: ${{ inputs.url }}
        PILOTLIGHT_REF: ${{ inputs.ref }}
        PILOTLIGHT_PATH: ${{ inputs.path }}
        PILOTLIGHT_GIT_TOKEN: ${{ inputs.token }}
        PILOTLIGHT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_DIRECTORY: ${{ inputs.directory }}
        INPUT_AGE_KEY: ${{ inputs.age-key }}
        INPUT_INCLUDE: ${{ inputs.include }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
