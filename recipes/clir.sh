#!/usr/bin/env bash
# Tune query translation for a collection, and report whether search got better.
# --help lists the options. The steps are in mlcl_plugins/workflows/recipes/clir.py.
PATH=$PATH:$(dirname "$0")/../.venv/bin # the Makefile's environment, unless another is active
exec mlcl recipe clir "$@"
