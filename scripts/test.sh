#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/install.sh" "[test,images,captum,workspace,dgl]"

OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist worksteal --quiet "$@"
