"""The three scorers on frozen pretrained models."""

from pathlib import Path

DEFAULT = "default"  # stands for the ready calibrator, where a checkpoint's path is expected
DEFAULT_PATH = Path(__file__).with_name("default.pt")
ENCODERS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2")
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
