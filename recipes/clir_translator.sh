#!/usr/bin/env bash
# Train a small fairseq translator, and write its n-best lists for a collection's queries.
# --help lists the options. The steps are in mlcl_plugins/workflows/recipes/clir_translator.py.
PATH=$PATH:$(dirname "$0")/../.venv/bin # the Makefile's environment, unless another is active
exec mlcl recipe clir_translator "$@"
