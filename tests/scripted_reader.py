"""A scripted model that plays all of VGRL's roles by looking for words, in place of the engine pool."""

import re

from gclr.llm.requests import Choose
from tests.helpers import ScriptedEngine


def role_of(request):
    if isinstance(request, Choose):
        return "predictor"
    fields = tuple(request.schema["properties"])
    return {("topics",): "enhancer", ("reasoning",): "reasoner", ("definition",): "summarizer"}.get(fields, "optimizer")


def whole_text(request):
    return f"{request.prompt.message}\n{request.prompt.reply_opening}"


def last_line(request, start):
    return "".join(re.findall(rf"^{start}(.*)", whole_text(request), re.MULTILINE)[-1:])


def expects_the_documents_words(request):
    words = last_line(request, "Document: ").split()
    return [20 if option in words else 1 for option in request.options]


def writes_from_what_it_sees(request):
    role = role_of(request)
    if role in ("enhancer", "summarizer"):
        return {
            "topics" if role == "enhancer" else "definition": f"A summary, which covers {last_line(request, '- ')[:75]}"
        }
    if role == "reasoner":
        return {"reasoning": "Going by its words."}
    name = last_line(request, "Topic to describe: ")
    fits = f'"{name}".' in last_line(request, "The classifier (?:rightly )?chose ")
    words = last_line(request, "Document: ") if fits else ""
    return {"lesson": "The document shows as much.", "definition": f"These are all notes, {name}: {words}"[:70]}


def interrupt_after(engine, count):
    """Ctrl-C, in the first batch that takes the engine past `count` requests from now."""

    def choose(request):
        if len(engine.requests) > count:
            raise KeyboardInterrupt
        return expects_the_documents_words(request)

    engine.requests, engine.choose = [], choose


class ScriptedPools(ScriptedEngine):
    """Stands in for the engines. `by_model` has the requests that each model got."""

    def __init__(self):
        super().__init__(expects_the_documents_words, writes_from_what_it_sees)
        self.by_model, self.loads, self.releases = {}, 0, 0

    def pool(self, spec):
        pools = self

        class Pool:
            loads, prompts_per_call, is_loaded = 0, 8, False

            def __enter__(self):
                return self

            def __exit__(self, *_):
                pass

            def __call__(self, requests):
                pools.loads, self.is_loaded = pools.loads + (not self.is_loaded), True
                pools.by_model.setdefault(spec.name, []).extend(requests)
                return pools(requests)

            def release(self):
                pools.releases, self.is_loaded = pools.releases + self.is_loaded, False

        return Pool()

    def of(self, *roles):
        return [request for request in self.requests if role_of(request) in roles]
