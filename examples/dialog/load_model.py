"""Download and load a language model, or say why that fails."""

import sys

import torch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.pretrained import Pretrained

try:
    Pretrained.find(sys.argv[1]).model("AutoModelForCausalLM", torch.bfloat16)
except InputError as error:
    sys.exit(f"error: {error}")
