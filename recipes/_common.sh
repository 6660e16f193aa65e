# shellcheck shell=bash
# What the recipes share. Each sets $run, $family and $workers before it calls these.

# In a checkout, use the Makefile's environment unless another one is active.
if ! command -v mlcl >/dev/null; then
  PATH="$(dirname "${BASH_SOURCE[0]}")/../.venv/bin:$PATH"
fi

# Let glibc reuse large blocks. Otherwise every batch on a CPU pays for fresh pages.
export MALLOC_MMAP_THRESHOLD_=${MALLOC_MMAP_THRESHOLD_:-33554432}
export MALLOC_TRIM_THRESHOLD_=${MALLOC_TRIM_THRESHOLD_:-268435456}

fail() {
  echo "error: $*" >&2
  exit 2
}

((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) ||
  fail "this is bash $BASH_VERSION, and the recipes need 4.4 or later. Install a newer one."

# Print the comment that opens the calling script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

need_value() {
  (($# >= 2)) || fail "$1 needs a value. See --help."
}

# stage NAME [--after STAGE]... [--reads INPUT]... [--makes OUTPUT]... [--stdout FILE] -- COMMAND...
stage() {
  [[ ${run:?} != *[,:]* ]] ||
    fail "$run has a comma or a colon, where fairseq splits paths. Choose another RUN."
  mlcl stage "$run" --family "${family:?}" "$@"
}

# Set the array $fairseq_train: the command that trains on $workers workers, on GPUs if any.
choose_trainer() {
  [[ ${workers:?} =~ ^[1-9][0-9]*$ ]] || fail "--workers is '$workers'. Give a count from 1."
  if ((workers == 1)); then
    fairseq_train=(fairseq-train --distributed-world-size 1)
  else
    fairseq_train=(torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node "$workers"
      --no-python fairseq-train --distributed-world-size "$workers" --ddp-backend legacy_ddp)
    local gpus
    gpus=$("$(dirname "$(command -v mlcl)")/python" -c 'import torch; print(torch.cuda.device_count())')
    ((gpus == 0 || gpus >= workers)) || fail "--workers is $workers, with $gpus GPUs. Lower it."
    ((gpus)) || fairseq_train+=(--cpu --distributed-backend gloo)
  fi
  fairseq_train+=(--user-dir mlcl_plugins --log-format simple --num-workers 0)
}
