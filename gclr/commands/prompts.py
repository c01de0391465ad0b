"""`gclr prompt`: what the model was sent, to the token, and what it answered."""

import math
from collections.abc import Iterator
from pathlib import Path

from gclr.errors import GclrError
from gclr.llm.chat import chat_message
from gclr.llm.requests import Choose
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder
from gclr.llm.transcript import TRANSCRIPT, read_transcript
from gclr.run.stored_run import read_summary
from gclr.settings.locations import locate


def sent_prompts(run: str | Path, subject: str | None) -> Iterator[str]:
    """The exchanges about a node's id, "cluster N" or "class NAME"; by default, about the first node asked."""
    folder = locate(run)
    llm = read_summary(folder).llm
    if not (folder / TRANSCRIPT).is_file():
        raise GclrError(f"{folder / TRANSCRIPT} is missing.")
    history = list(read_transcript(folder / TRANSCRIPT))
    if not history:
        raise GclrError(f"The run in {folder} used no model.")
    example = next((each for each in history if isinstance(each.request, Choose)), history[0]).subject
    chosen = [exchange for exchange in history if exchange.subject == (subject or example)]
    if not chosen:
        is_sample = llm.answered > len({exchange.subject for exchange in history})
        lacking = "A large run records only some prompts, and none" if is_sample else "The model was not asked"
        raise GclrError(f"{lacking} about {subject!r}. It was asked about {example!r}, for one.")
    specs = [ModelSpec(**each) for each in (llm.model, llm.optimizer_model) if each]
    encoders = {spec.name: PromptEncoder.of(spec) for spec in specs if not spec.is_hosted}
    for exchange in chosen:
        request, answer, encoder = exchange.request, exchange.answer, encoders.get(exchange.model)
        if encoder is None:
            sent = chat_message(request)
        else:
            sent = encoder.decode(
                encoder.encode_choose(request)[0] if isinstance(request, Choose) else encoder.encode_write(request)
            )
        if isinstance(request, Choose) and answer is not None:
            scored = sorted(zip(request.options, answer, strict=True), key=lambda pair: -pair[1])
            answer = "\n".join(f"{math.exp(score):6.1%}  {option}" for option, score in scored)
        yield f"── sent, about {exchange.subject} ──\n{sent}\n── answer ──\n{answer or 'failed'}\n"
