#!/usr/bin/env bash
# Train a response generator with and without calibration, and report what changed.
# --help lists the options. The steps are in mlcl_plugins/workflows/recipes/dialog.py.
PATH=$PATH:$(dirname "$0")/../.venv/bin # the Makefile's environment, unless another is active
exec mlcl recipe dialog "$@"
