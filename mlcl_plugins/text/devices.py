"""The device that a model runs on, and whether bf16 pays there."""

import torch

PRECISIONS = ["auto", "fp32", "bf16"]  # `auto` is bf16 where the hardware has it

_is_kept_to_cpu = False


def keep_to_cpu(wanted: bool) -> None:
    """fairseq's --cpu holds for the whole process, and so for the models that our tasks load."""
    global _is_kept_to_cpu
    _is_kept_to_cpu = wanted


def best_device(worker: int = 0) -> torch.device:
    if torch.cuda.is_available() and not _is_kept_to_cpu:
        return torch.device("cuda", worker % torch.cuda.device_count())
    return torch.device("cpu")


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Without the instructions bf16 is emulated, and far slower than fp32.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def dtype_for(precision: str) -> torch.dtype:
    in_bf16 = precision == "bf16" or (precision == "auto" and has_fast_bf16(best_device()))
    return torch.bfloat16 if in_bf16 else torch.float32
