"""The options of fairseq with which our tasks would fail, or not give what the option asks for."""

import ast
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fairseq.criterions import CRITERION_REGISTRY
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.tasks.invocation import Invocation

TRAIN, VALIDATE, GENERATE, INTERACTIVE = "train", "validate", "generate", "interactive"
COMMANDS = (TRAIN, VALIDATE, GENERATE, INTERACTIVE)
DECODING = (GENERATE, INTERACTIVE)
DIALOG, CALIBRATION, CLIR = "contrastive_dialog", "rank_calibration", "clir_tuning"
TASKS = (DIALOG, CALIBRATION, CLIR)


class Rule(NamedTuple):
    options: str  # separated by blanks
    reason: str
    commands: tuple[str, ...] = COMMANDS
    tasks: tuple[str, ...] = TASKS
    when: Callable[[Invocation], object] = lambda run: True

    def offenders(self, run: Invocation) -> list[str]:
        if run.command not in self.commands or run["task"] not in self.tasks:
            return []
        given = [option for option in self.options.split() if option in run.given]
        return given if given and self.when(run) else []


def _needs(library: str, option: str, *choices: str, commands: tuple[str, ...] = (TRAIN,)) -> Rule:
    def is_missing(run: Invocation) -> bool:
        return (not choices or run[option] in choices) and find_spec(library) is None

    return Rule(option, f"it needs the library {library}. Install that", commands, when=is_missing)


def _starts_no_worker(run: Invocation) -> bool:
    started_by_user = run.under_torchrun or run.under_slurm or run["distributed_no_spawn"]
    return run.on_cpu and run.workers > 1 and not started_by_user


def _is_foreign_criterion(run: Invocation) -> bool:
    name = run["criterion"]
    is_likelihood = name.endswith("cross_entropy") or name.startswith(("label_sm", "adaptive"))
    module = CRITERION_REGISTRY[name].__module__ if name in CRITERION_REGISTRY else ""
    return module.startswith("fairseq.") and not is_likelihood


def _lacks_bleu_settings(run: Invocation) -> bool:
    return "eval_bleu" not in read_checkpoint(run["path"], task=DIALOG, foreign=True)["cfg"]["task"]


def _overrides_the_task(run: Invocation) -> bool:
    """fairseq builds the task from the command line, and would lose these."""
    own = {option.name for option in fields(TASK_DATACLASS_REGISTRY[run["task"]])}
    return bool(ast.literal_eval(run["model_overrides"]).keys() & (own - {"data", "seed"}))


_RERANKING = "mmi_path mmi_weight mmi_length_bonus rerank_path rerank_weight"
_STRATEGIES = "sampling diverse_beam_groups diversity_rate match_source_len"
_SEARCH = (
    f"{_STRATEGIES} max_len_a max_len_b min_len lenpen unkpen temperature prefix_size "
    "no_repeat_ngram_size lm_path"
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
    Rule(
        "cpu_offload",
        "it needs --ddp-backend fully_sharded",
        (TRAIN,),
        when=lambda run: run["ddp_backend"] != "fully_sharded",
    ),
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
        _lacks_bleu_settings,
    ),
    # Search
    Rule(
        "model_overrides", "give the task's settings as flags", DECODING, when=_overrides_the_task
    ),
    Rule(
        f"{_SEARCH} sampling_topk sampling_topp score_reference print_alignment retain_dropout",
        "the task lists its forests' best translations, and has no decoder. Drop it",
        DECODING,
        (CLIR,),
    ),
    Rule("constraints", "mlcl has no constrained decoding. Drop it", DECODING),
    Rule("replace_unk", "mlcl writes no <unk>, unless you give --unkpen. Drop it", DECODING),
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
    Rule(
        "sampling_topk sampling_topp",
        "it needs --sampling",
        DECODING,
        when=lambda run: not run["sampling"],
    ),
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
