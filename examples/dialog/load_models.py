"""Download and load a generator and some sentence encoders, or say why that fails."""

import sys

import torch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.pretrained import Pretrained

generator, *encoders = sys.argv[1:]
try:
    Pretrained.find(generator).model("AutoModelForCausalLM", torch.bfloat16)
    for name in encoders:
        SentenceEncoder(name)
except InputError as error:
    sys.exit(f"error: {error}")
