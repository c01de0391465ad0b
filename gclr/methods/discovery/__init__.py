"""Discovery: the model reads a sample, writes the codebook, and revises it."""

from pathlib import Path

PROMPT_TEMPLATES = Path(__file__).with_name("prompt_templates")
