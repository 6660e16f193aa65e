# shellcheck shell=bash
# What the recipes share.

# In a checkout, use the Makefile's environment unless another one is active.
if ! command -v mlcl >/dev/null; then
  PATH="$(dirname "${BASH_SOURCE[0]}")/../.venv/bin:$PATH"
fi

# Let glibc reuse large blocks. Otherwise every batch on a CPU pays for fresh pages.
export MALLOC_MMAP_THRESHOLD_=${MALLOC_MMAP_THRESHOLD_:-33554432}
export MALLOC_TRIM_THRESHOLD_=${MALLOC_TRIM_THRESHOLD_:-268435456}

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)); then
  echo "error: this is bash $BASH_VERSION, and the recipes need 4.4 or later. Install a newer one." >&2
  exit 2
fi

# begin RECIPE ARGUMENT...: mlcl checks the arguments, and starts this script again with a variable
# for each option (cli/recipe_options.py) and for what follows from them (workflows/stages/).
begin() {
  [[ ${MLCL_VARIABLES-} ]] || exec mlcl script begin "$1" "$BASH" "$0" "${@:2}"
  eval "$MLCL_VARIABLES"
  unset MLCL_VARIABLES
}

# stage NAME [--after STAGE]... [--reads INPUT]... [--makes OUTPUT]... [--stdout FILE] -- COMMAND...
stage() {
  mlcl stage "$run" --family "$family" "$@"
}
