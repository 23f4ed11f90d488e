#!/usr/bin/env bash
# Trains on the molecules that RDKit ships, then tests the best checkpoint. Needs no data download and no account.
set -euo pipefail
source "$(dirname "$0")/install.sh" ""

log=$(mktemp)
trap 'rm -f "$log"' EXIT
lightning-gx fit --config configs/demo.yaml | tee "$log"
checkpoint=$(sed -n 's/.*Checkpoint: //p' "$log")
lightning-gx test --ckpt_path "$checkpoint" | tee "$log"
echo
echo "Open this in a browser: $(sed -n 's/.*Report: //p' "$log")"
