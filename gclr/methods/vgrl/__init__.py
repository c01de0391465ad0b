"""VGRL: the enhancer, the predictor, the optimizer and the summarizer, and the loop that joins them."""

from pathlib import Path

PROMPT_TEMPLATES = Path(__file__).with_name("prompt_templates")
