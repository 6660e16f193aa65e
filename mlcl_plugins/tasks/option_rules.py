"""The options of fairseq that do not work with our tasks, and why. All others do.

An option is REFUSED if the run would fail, or would not give what the option asks for. It is
IDLE, and gets a warning, if the result is right without it. The first rule that fits decides.
"""

import ast
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fairseq.criterions import CRITERION_REGISTRY
from fairseq.dataclass import configs
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.tasks.invocation import Invocation

TRAIN, VALIDATE, GENERATE, INTERACTIVE = "train", "validate", "generate", "interactive"
COMMANDS = (TRAIN, VALIDATE, GENERATE, INTERACTIVE)
DECODING = (GENERATE, INTERACTIVE)
DIALOG, CALIBRATION, CLIR = "contrastive_dialog", "rank_calibration", "clir_tuning"
TASKS = (DIALOG, CALIBRATION, CLIR)

Condition = Callable[[Invocation], object]


class Rule(NamedTuple):
    options: str  # separated by blanks
    reason: str
    commands: tuple[str, ...] = COMMANDS
    tasks: tuple[str, ...] = TASKS
    when: Condition = lambda run: True

    def offenders(self, run: Invocation) -> list[str]:
        if run.command not in self.commands or run["task"] not in self.tasks:
            return []
        given = [option for option in self.options.split() if option in run.given]
        return given if given and self.when(run) else []


def _options_of(*groups: type, but: str = "") -> str:
    names = (field.name for group in groups for field in fields(group))
    return " ".join(name for name in names if name not in ("_name", *but.split()))


def _needs(library: str, option: str, *choices: str, commands: tuple[str, ...] = (TRAIN,)) -> Rule:
    def is_missing(run: Invocation) -> bool:
        return (not choices or run[option] in choices) and find_spec(library) is None

    return Rule(option, f"it needs the library {library}. Install that", commands, when=is_missing)


def _without(switch: str, options: str, commands: tuple[str, ...] = COMMANDS) -> Rule:
    reason = f"it needs --{switch.replace('_', '-')}"
    return Rule(options, reason, commands, when=lambda run: not run[switch])


def _without_backend(backend: str, options: str) -> Rule:
    reason = f"it needs --ddp-backend {backend}"
    return Rule(options, reason, when=lambda run: run["ddp_backend"] != backend)


def needs_legacy_ddp(run: Invocation) -> bool:
    """fairseq sets torch's DDP up for GPUs only, and not for a model that leaves some unused."""
    return run["ddp_backend"] in ("pytorch_ddp", "c10d") and (run.on_cpu or run["task"] == CLIR)


def _starts_no_worker(run: Invocation) -> bool:
    started_by_user = run.under_torchrun or run.under_slurm or run["distributed_no_spawn"]
    return run.on_cpu and run.workers > 1 and not started_by_user


def _is_foreign_criterion(run: Invocation) -> bool:
    name = run["criterion"]
    is_likelihood = name.endswith("cross_entropy") or name.startswith(("label_sm", "adaptive"))
    module = CRITERION_REGISTRY[name].__module__ if name in CRITERION_REGISTRY else ""
    return module.startswith("fairseq.") and not is_likelihood


def _saved_eval_bleu(run: Invocation) -> bool | None:
    """None for a checkpoint from before the option."""
    return read_checkpoint(run["path"], task=DIALOG, foreign=True)["cfg"]["task"].get("eval_bleu")


def _overrides_the_task(run: Invocation) -> bool:
    own = _options_of(TASK_DATACLASS_REGISTRY[run["task"]]).split()
    return any(option in own for option in ast.literal_eval(run["model_overrides"]))


_STRATEGIES = "sampling diverse_beam_groups diversity_rate match_source_len"
_SEARCH = (
    f"{_STRATEGIES} max_len_a max_len_b min_len lenpen unkpen temperature prefix_size "
    "no_repeat_ngram_size lm_path"
)
_RERANKING = "mmi_path mmi_weight mmi_length_bonus rerank_path rerank_weight"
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

REFUSED = (
    # Whole commands
    Rule(
        "task", "a calibrator does not generate. Use `mlcl dialog score`", DECODING, (CALIBRATION,)
    ),
    Rule(
        "task",
        "it reads prepared queries only. Use `mlcl clir search --query`",
        (INTERACTIVE,),
        (CLIR,),
    ),
    Rule(
        "task",
        "it needs --criterion multi_level_contrastive",
        (TRAIN,),
        (CALIBRATION,),
        lambda run: run["criterion"] != "multi_level_contrastive",
    ),
    Rule(
        "criterion",
        "it suits other models. Use token_calibrated_nll, or a cross-entropy",
        (TRAIN,),
        (DIALOG,),
        _is_foreign_criterion,
    ),
    # Hardware and libraries
    Rule(
        "tpu bf16 memory_efficient_bf16",
        "it means TPUs, which mlcl does not run on. Use --fp16 or --amp on a GPU, or "
        "--precision bf16 with a pretrained model",
    ),
    Rule(
        "precision",
        "--fp16 and --amp set the precision too. Drop one",
        when=lambda run: run["fp16"] or run["memory_efficient_fp16"] or run["amp"],
    ),
    Rule(
        "fp16",
        "fairseq's optimiser needs a GPU for it. Drop it",
        (TRAIN,),
        when=lambda run: (
            run.on_cpu and not (run["fp16_no_flatten_grads"] or run["memory_efficient_fp16"])
        ),
    ),
    Rule("profile", "it profiles GPUs. Drop it", (TRAIN,), when=lambda run: run.on_cpu),
    Rule(
        "model_parallel_size pipeline_model_parallel",
        "mlcl's models are not split across devices. Drop it",
    ),
    Rule("quantization_config_path", "mlcl cannot load a quantised checkpoint. Drop it", (TRAIN,)),
    Rule("use_plasma_view", "only fairseq's language models use Plasma. Drop it", (TRAIN,)),
    Rule(
        "distributed_world_size",
        "fairseq starts workers on GPUs only. Start them with `torchrun --nproc-per-node N`",
        (TRAIN, VALIDATE),
        when=_starts_no_worker,
    ),
    Rule(
        "distributed_world_size",
        "every worker would answer every line. Use fairseq-generate",
        (INTERACTIVE,),
        when=lambda run: run.workers > 1,
    ),
    Rule(
        "ddp_backend",
        "it needs GPUs, and a dialogue task. Drop it",
        (TRAIN,),
        when=lambda run: (
            run["ddp_backend"] in ("fully_sharded", "slowmo")
            and (run.on_cpu or run["task"] == CLIR)
        ),
    ),
    Rule("store_ema", "fairseq cannot average this model's state. Drop it", (TRAIN,), (CLIR,)),
    Rule("use_bmuf", "it needs several workers", (TRAIN,), when=lambda run: run.workers == 1),
    _without_backend("fully_sharded", "cpu_offload")._replace(commands=(TRAIN,)),
    _needs("fairscale", "ddp_backend", "fully_sharded", "slowmo"),
    _needs("fairscale", "zero_sharding"),
    _needs("fairscale", "checkpoint_shard_count", commands=DECODING),
    _needs("iopath", "write_checkpoints_asynchronously"),
    _needs("wandb", "wandb_project"),
    _needs("aim", "aim_repo"),
    _needs("azureml", "azureml_logging"),
    _needs("apex", "optimizer", "lamb"),
    _needs("deepspeed", "optimizer", "cpu_adam"),
    _needs("editdistance", "scoring", "wer", commands=(GENERATE,)),
    _needs("nltk", "scoring", "meteor", commands=(GENERATE,)),
    _needs("bert_score", "scoring", "bert_score", commands=(GENERATE,)),
    # Data
    Rule(
        "dataset_impl",
        "mlcl reads binarised text. Run fairseq-preprocess without it",
        when=lambda run: run["dataset_impl"] in ("raw", "fasta", "huffman"),
    ),
    Rule(
        "combine_valid_subsets",
        "mlcl joins no splits. Give --valid-subset valid,valid1",
        (TRAIN,),
        when=lambda run: any(Path(run["data"]).glob("valid1.*")),
    ),
    Rule(
        "num_shards shard_id",
        "only fairseq-generate takes a shard. Drop it",
        (TRAIN, VALIDATE, INTERACTIVE),
    ),
    Rule(
        "num_shards shard_id",
        "--distributed-world-size shards too. Drop one",
        (GENERATE,),
        when=lambda run: "distributed_world_size" in run.given,
    ),
    Rule(
        "shard_id",
        "it must be from 0 to one below --num-shards",
        (GENERATE,),
        when=lambda run: not 0 <= run["shard_id"] < run["num_shards"],
    ),
    Rule("max_valid_steps", "fairseq-validate reads the whole split. Drop it", (VALIDATE,)),
    Rule(
        "results_path",
        "only fairseq-generate writes there. Redirect the output",
        (VALIDATE, INTERACTIVE),
    ),
    Rule(
        "eval_bleu",
        "this checkpoint has no BLEU settings. Use fairseq-generate --scoring sacrebleu",
        (VALIDATE,),
        (DIALOG,),
        lambda run: _saved_eval_bleu(run) is None,
    ),
    # Search
    Rule(
        f"{_SEARCH} sampling_topk sampling_topp score_reference print_alignment retain_dropout",
        "the task lists its forests' best translations, and has no decoder. Drop it",
        DECODING,
        (CLIR,),
    ),
    Rule("constraints", "mlcl has no constrained decoding. Drop it", DECODING),
    Rule("replace_unk", "mlcl writes no <unk>, unless you give --unkpen. Drop it", DECODING),
    Rule("eos_token", "fairseq never reads it. Drop it", DECODING),
    Rule(
        "print_step retain_iter_history",
        "it is for models that refine their output. Drop it",
        DECODING,
    ),
    Rule("prefix_size score_reference lm_path", "only fairseq-generate has it", (INTERACTIVE,)),
    Rule(
        "print_alignment",
        "fairseq prints soft alignments only for fairseq-generate's own search. Give hard",
        DECODING,
        when=lambda run: (
            run["print_alignment"] == "soft"
            and (run.command == INTERACTIVE or run["score_reference"])
        ),
    ),
    Rule(
        f"{_SEARCH} {_RERANKING} unnormalized",
        "--score-reference neither searches nor reranks. Drop one",
        DECODING,
        when=lambda run: run["score_reference"],
    ),
    Rule(
        "lenpen",
        "MMI does not divide by the length. Use --mmi-length-bonus",
        DECODING,
        when=lambda run: run["mmi_path"],
    ),
    Rule(
        "lenpen",
        "--unnormalized does not divide by the length. Drop one",
        DECODING,
        when=lambda run: run["unnormalized"],
    ),
    Rule(
        _STRATEGIES,
        "these are different ways to search. Keep one",
        DECODING,
        when=lambda run: len(run.given.keys() & _STRATEGIES.split()) > 1,
    ),
    _without("sampling", "sampling_topk sampling_topp", DECODING),
    Rule(
        "sampling",
        "fairseq needs --nbest to equal --beam for it",
        DECODING,
        when=lambda run: run["nbest"] != run["beam"],
    ),
    Rule(
        "diverse_beam_groups",
        "it must divide --beam",
        DECODING,
        when=lambda run: (
            run["diverse_beam_groups"] > 0 and run["beam"] % run["diverse_beam_groups"]
        ),
    ),
    Rule("temperature", "it must be above 0", DECODING, when=lambda run: run["temperature"] <= 0),
    Rule(
        "min_len",
        "it is above --max-len-b. Raise that",
        DECODING,
        when=lambda run: run["min_len"] > run["max_len_b"] and not run["max_len_a"],
    ),
    Rule(
        "batch_size",
        "it is above --buffer-size. Raise that",
        (INTERACTIVE,),
        when=lambda run: run["batch_size"] > max(run["buffer_size"], 1),
    ),
)

# Each command parses whole groups of options, of which it reads a few.
_SHARED = _options_of(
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
        + _options_of(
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
    _without("amp", "amp_batch_retries"),
    Rule("amp_init_scale amp_scale_window", "fairseq misreads it. Use --fp16-init-scale"),
    _without(
        "fp16", "fp16_no_flatten_grads fp16_scale_window fp16_scale_tolerance threshold_loss_scale"
    ),
    Rule(
        "fp16_init_scale min_loss_scale",
        "it needs --fp16 or --amp",
        when=lambda run: not (run["fp16"] or run["amp"]),
    ),
    _without("aim_repo", "aim_run_hash"),
    _without("store_ema", _options_of(configs.EMAConfig)),
    _without("use_bmuf", _options_of(configs.FairseqBMUFConfig, but="distributed_world_size")),
    _without_backend(
        "slowmo", "slowmo_momentum slowmo_base_algorithm localsgd_frequency nprocs_per_node"
    ),
    _without_backend(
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
    _without("lm_path", "lm_weight"),
    _without("lm_weight", "lm_path"),
    _without("retain_dropout", "retain_dropout_modules"),
    _without("rerank_path", "rerank_weight"),
    Rule(f"eval_bleu {_BLEU_DETAILS}", "it is for validation", DECODING),
    _without("eval_bleu", f"{_BLEU_DETAILS} {_RERANKING}", (TRAIN,)),
    Rule(
        f"{_BLEU_DETAILS} {_RERANKING}",
        "it needs --eval-bleu",
        (VALIDATE,),
        when=lambda run: not (run["eval_bleu"] or _saved_eval_bleu(run)),
    ),
    Rule(
        "word_vectors teacher_path grown_lexicon",
        "only training reads it",
        (VALIDATE, *DECODING),
    ),
)
