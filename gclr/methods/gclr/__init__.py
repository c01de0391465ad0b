"""GCLR: starts, names, questions, fine-tuning and scores."""

from pathlib import Path

PROMPT_TEMPLATES = Path(__file__).with_name("prompt_templates")
