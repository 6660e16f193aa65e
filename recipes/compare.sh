#!/usr/bin/env bash
# Compare the method with the paper's baselines and ablations, and with controls.
# --help lists the options. The steps are in mlcl_plugins/workflows/recipes/compare.py.
PATH=$PATH:$(dirname "$0")/../.venv/bin # the Makefile's environment, unless another is active
exec mlcl recipe compare "$@"
