"""Chain of thought: the model writes its reasoning, and the options are scored after it."""

from collections.abc import Sequence

from gclr.llm.model import LanguageModel, decoded_as
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose
from gclr.settings import StrictModel

REASONING_TOKENS = 320


class Reasoning(StrictModel):
    reasoning: str = decoded_as(r'^[^"\\\x00-\x1f]{10,300}$')


def after_reasoning(
    model: LanguageModel,
    questions: Sequence[Choose],
    request: Prompt,
    subjects: Sequence[str],
    temperature: float = 0.0,
) -> tuple[list[Choose], list[str | None]]:
    """The questions with the model's reasoning opening their replies, and that reasoning; None where it failed."""
    prompts = [Prompt((*question.prompt.parts, "\n\n", *request.parts)) for question in questions]
    replies = model.write(prompts, Reasoning, subjects, max_tokens=REASONING_TOKENS, temperature=temperature)
    thoughts = [None if reply is None else reply.reasoning for reply in replies]
    reasoned = [
        Choose(Prompt(old.prompt.parts, f"{thought}\n{old.prompt.reply_opening}"), old.options) if thought else old
        for old, thought in zip(questions, thoughts, strict=True)
    ]
    return reasoned, thoughts
