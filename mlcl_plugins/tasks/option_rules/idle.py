"""Options that have no effect, in a run whose result is right without them."""

import ast

from fairseq.dataclass import configs
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from mlcl_plugins.tasks.invocation import Invocation
from mlcl_plugins.tasks.option_rules.rule import (
    CLIR,
    DECODING,
    DIALOG,
    GENERATE,
    INTERACTIVE,
    RERANKING,
    TRAIN,
    VALIDATE,
    Rule,
    needs_legacy_ddp,
    options_of,
    saved_eval_bleu,
    without,
    without_backend,
)

_BLEU_DETAILS = (
    "eval_bleu_args eval_bleu_detok eval_bleu_detok_args eval_tokenized_bleu "
    "eval_bleu_remove_bpe eval_bleu_print_samples"
)
_LAUNCH = (
    "distributed_rank distributed_backend distributed_init_method distributed_port "
    "distributed_no_spawn"
)
_TORCH_DDP = (
    "ddp_comm_hook bucket_cap_mb find_unused_parameters gradient_as_bucket_view broadcast_buffers"
)

# Each command parses whole groups of options, of which it reads a few.
_SHARED = options_of(
    configs.CommonConfig,
    configs.DatasetConfig,
    configs.DistributedTrainingConfig,
    configs.CheckpointConfig,
    configs.CommonEvalConfig,
    but="user_dir cpu fp16 memory_efficient_fp16 max_tokens batch_size "
    "skip_invalid_size_inputs_valid_test path model_overrides",
)
_BATCHES = (
    "log_format log_interval no_progress_bar num_workers data_buffer_size "
    "required_batch_size_multiple"
)
_DECODERS = "seed post_process checkpoint_suffix checkpoint_shard_count"
_READ = {
    VALIDATE: f"{_BATCHES} {_LAUNCH} seed valid_subset distributed_world_size "
    "device_id all_gather_list_size",
    GENERATE: f"{_BATCHES} {_DECODERS} gen_subset quiet results_path num_shards shard_id "
    "distributed_world_size distributed_rank",
    INTERACTIVE: _DECODERS,
}


def _overrides_the_task(run: Invocation) -> bool:
    own = options_of(TASK_DATACLASS_REGISTRY[run["task"]]).split()
    return any(option in own for option in ast.literal_eval(run["model_overrides"]))


def _unread_by(command: str) -> Rule:
    unread = [option for option in _SHARED.split() if option not in _READ[command].split()]
    return Rule(" ".join(unread), f"fairseq-{command} does not read it", (command,))


IDLE = (
    *map(_unread_by, _READ),
    Rule(
        "arch criterion optimizer lr_scheduler", "the checkpoint has its own", (VALIDATE, *DECODING)
    ),
    Rule("tokenizer bpe", "the text is tokenised already", (TRAIN, VALIDATE)),
    Rule("scoring", "only fairseq-generate scores text", (TRAIN, VALIDATE, INTERACTIVE)),
    Rule(
        "gen_subset "
        + options_of(
            configs.GenerationConfig,
            configs.CommonEvalConfig,
            configs.EvalLMConfig,
            configs.InteractiveConfig,
        ),
        "training does not read it",
        (TRAIN,),
    ),
    Rule(
        "fast_stat_sync no_early_stop distributed_num_procs checkpoint_shard_count",
        "fairseq does not use it",
        (TRAIN,),
    ),
    Rule("no_early_stop no_seed_provided", "fairseq does not use it"),
    Rule(
        "reset_logging suppress_crashes",
        "only fairseq-hydra-train reads it",
        when=lambda run: run.given["task"] == "--task",
    ),
    Rule("dataset_impl", "the files say what kind they are"),
    Rule("required_seq_len_multiple", "a batch is padded to its longest text"),
    Rule("combine_valid_subsets", "there is one validation split"),
    Rule(
        "precision",
        "it is for pretrained models",
        (TRAIN,),
        when=lambda run: (run["arch"] or run["model"]) != "hf_causal_lm",
    ),
    Rule("plasma_path", "mlcl does not use Plasma"),
    Rule(
        " ".join(o for o in _SHARED.split() if o.startswith("pipeline_")),
        "mlcl's models are not split across devices",
    ),
    Rule("amp empty_cache_freq", "it is for GPUs", when=lambda run: run.on_cpu),
    Rule(
        "on_cpu_convert_precision",
        "it needs --fp16 and a GPU",
        when=lambda run: run.on_cpu or not run["fp16"],
    ),
    without("amp", "amp_batch_retries"),
    Rule("amp_init_scale amp_scale_window", "fairseq misreads it. Use --fp16-init-scale"),
    without(
        "fp16", "fp16_no_flatten_grads fp16_scale_window fp16_scale_tolerance threshold_loss_scale"
    ),
    Rule(
        "fp16_init_scale min_loss_scale",
        "it needs --fp16 or --amp",
        when=lambda run: not (run["fp16"] or run["amp"]),
    ),
    without("aim_repo", "aim_run_hash"),
    without("store_ema", options_of(configs.EMAConfig)),
    without("use_bmuf", options_of(configs.FairseqBMUFConfig, but="distributed_world_size")),
    without_backend(
        "slowmo", "slowmo_momentum slowmo_base_algorithm localsgd_frequency nprocs_per_node"
    ),
    without_backend(
        "fully_sharded",
        "no_reshard_after_forward fp32_reduce_scatter use_sharded_state "
        "not_fsdp_flatten_parameters",
    ),
    Rule(
        f"{_LAUNCH} {_TORCH_DDP} ddp_backend heartbeat_timeout "
        "all_gather_list_size fix_batches_to_gpus",
        "there is one worker",
        (TRAIN, VALIDATE),
        when=lambda run: run.workers == 1 and not run.under_slurm,
    ),
    Rule(
        _TORCH_DDP,
        "the workers use --ddp-backend legacy_ddp",
        when=lambda run: needs_legacy_ddp(run) or run["ddp_backend"] in ("legacy_ddp", "no_c10d"),
    ),
    Rule(
        "patience keep_best_checkpoints",
        "--disable-validation leaves no score",
        when=lambda run: run["disable_validation"],
    ),
    # Search
    Rule(
        "iter_decode_eos_penalty iter_decode_max_iter iter_decode_force_max_iter "
        "iter_decode_with_beam iter_decode_with_external_reranker decoding_format",
        "it is for models that refine their output",
    ),
    Rule("sacrebleu", "--scoring sacrebleu chooses that scorer"),
    Rule("beam no_beamable_mm", "a forest's best translations are found exactly", tasks=(CLIR,)),
    Rule("scoring", "queries have no reference translations", tasks=(CLIR,)),
    Rule(
        "fp16 memory_efficient_fp16 model_overrides",
        "the checkpoint holds its tuned weights, in double precision",
        DECODING,
        (CLIR,),
    ),
    Rule(
        "model_overrides", "the task's settings are flags here", DECODING, when=_overrides_the_task
    ),
    Rule(
        "beam nbest", "--score-reference does not search", when=lambda run: run["score_reference"]
    ),
    Rule(
        "nbest",
        "beyond --beam there are no more hypotheses",
        tasks=(DIALOG,),
        when=lambda run: run["nbest"] > run["beam"],
    ),
    Rule(
        "max_len_a max_len_b",
        "--match-source-len sets the length",
        when=lambda run: run["match_source_len"],
    ),
    Rule(
        "diverse_beam_strength",
        "it needs --diverse-beam-groups",
        when=lambda run: run["diverse_beam_groups"] <= 0,
    ),
    without("lm_path", "lm_weight"),
    without("lm_weight", "lm_path"),
    without("retain_dropout", "retain_dropout_modules"),
    without("rerank_path", "rerank_weight"),
    Rule(f"eval_bleu {_BLEU_DETAILS}", "it is for validation", DECODING),
    without("eval_bleu", f"{_BLEU_DETAILS} {RERANKING}", (TRAIN,)),
    Rule(
        f"{_BLEU_DETAILS} {RERANKING}",
        "it needs --eval-bleu",
        (VALIDATE,),
        when=lambda run: not (run["eval_bleu"] or saved_eval_bleu(run)),
    ),
    Rule(
        "word_vectors teacher_path grown_lexicon",
        "only training reads it",
        (VALIDATE, *DECODING),
    ),
)
