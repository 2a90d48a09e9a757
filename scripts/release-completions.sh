#!/usr/bin/env bash
# Writes the shell completions that a release ships into bin/completions.
set -euo pipefail
cd "$(dirname "$0")/.."

make -s build
mkdir -p bin/completions
for shell in bash zsh fish; do
	bin/pilotlight completion "$shell" >"bin/completions/pilotlight.$shell"
done
