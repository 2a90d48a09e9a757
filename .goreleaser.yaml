# See docs/releasing.md.
version: 2
project_name: pilotlight

before:
  hooks:
    - scripts/release-completions.sh
    - scripts/release-notices.sh bin/THIRD_PARTY_NOTICES

builds:
  - main: ./cmd/pilotlight
    env: [CGO_ENABLED=0]
    targets:
      - linux_amd64_v1
      - linux_arm64_v8.0
      - linux_arm_7
      - darwin_amd64_v1
      - darwin_arm64_v8.0
      - windows_amd64_v1
      - windows_arm64_v8.0
    flags: [-trimpath]
    tags: [disable_grpc_modules, grpcnotrace]
    gcflags: [all=-l -dwarf=false]
    ldflags: ["-funcalign=4 -s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# No name has the version in it, so releases/latest/download/NAME always works.
archives:
  - name_template: &name "{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}{{ with .Arm }}v{{ . }}{{ end }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - src: bin/THIRD_PARTY_NOTICES
        strip_parent: true
      - src: bin/completions/*
        dst: completions

nfpms:
  - file_name_template: *name
    formats: [deb]
    section: admin
    maintainer: The pilotlight maintainers
    homepage: https://github.com/pilotlight-sh/pilotlight
    license: Apache-2.0
    description: |-
      Take blank Pis to a cluster that runs itself from git
      The same command brings the cluster back after a disaster, from the
      repository and one age key.
    mtime: "{{ .CommitDate }}"
    recommends: [ca-certificates]
    contents:
      - {src: bin/completions/pilotlight.bash, dst: /usr/share/bash-completion/completions/pilotlight}
      - {src: bin/completions/pilotlight.zsh, dst: /usr/share/zsh/vendor-completions/_pilotlight}
      - {src: bin/completions/pilotlight.fish, dst: /usr/share/fish/vendor_completions.d/pilotlight.fish}
      - {src: LICENSE, dst: /usr/share/doc/pilotlight/copyright}
      - {src: bin/THIRD_PARTY_NOTICES, dst: /usr/share/doc/pilotlight/THIRD_PARTY_NOTICES}
      - {src: README.md, dst: /usr/share/doc/pilotlight/README.md}

sboms:
  - artifacts: archive
    args: [$artifact, --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: checksums.txt

release:
  prerelease: auto
