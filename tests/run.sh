#!/usr/bin/env bash
# Sets everything up in .venv and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
examples/setup.sh --all
PATH="$PWD/.venv/bin:$PATH" exec pytest "$@"
