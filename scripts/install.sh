# Sourced by demo.sh and test.sh: makes .venv if it is missing, and installs the package with the extras in $1.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "$(command -v python || command -v python3)" -m venv .venv
stamp=".venv/installed$1"
if ! cmp -s setup.cfg "$stamp"; then
  echo "Installing into .venv; the first time, this takes a few minutes."
  .venv/bin/python -m pip install --quiet --editable ".$1"
  cp setup.cfg "$stamp"
fi
export PATH="$PWD/.venv/bin:$PATH"
