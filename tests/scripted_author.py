"""A scripted model that writes a codebook. It is given the class of any text, and reads its prompts for the rest."""

import re
from collections import defaultdict

from gclr.llm.requests import Choose
from tests.scripted_reader import last_line

STEPS = {
    "draft": "a sample of a larger",
    "merge": "These draft classes",
    "revise": "Improve them",
    "broaden": "a few broad classes",
}


def step_of(message):
    return next((step for step, words in STEPS.items() if words in message), None)


def classes(members_by_name):
    return [{"name": name, "description": f"Notes on {name}.", "members": own} for name, own in members_by_name.items()]


class Author:
    """`drafted` gives the class of a text while it drafts, if that differs; None leaves the text out."""

    def __init__(self, class_of, drafted=None, parent_of=None):
        self.class_of, self.drafted, self.parent_of = class_of, drafted or class_of, parent_of

    def play(self, engine):
        engine.choose = lambda request: [1 + 50 * (each == self.choice(request)) for each in request.options]
        engine.write = lambda request: self.write(request.prompt.message, request.schema["properties"])

    def choice(self, request):
        said = self.class_of(last_line(request, "Document: ")).lower()
        return said if said in request.options else request.options[-1]

    def write(self, message, fields):
        if (step := step_of(message)) is None:
            return dict.fromkeys(fields, "Notes of some kind")
        numbered = [(int(number), text) for number, text in re.findall(r"^(\d+)\. (.*)", message, re.MULTILINE)]
        if step == "revise":
            return {"classes": self.revise({re.split(r" \(", text)[0]: number for number, text in numbered}, message)}
        found = defaultdict(list)
        for number, text in numbered:
            name = re.split(r" \(|:", text)[0]
            found[self.drafted(text) if step == "draft" else self.parent_of(name) if step == "broaden" else name] += [
                number
            ]
        return {"classes": classes({name: own for name, own in found.items() if name})}

    def revise(self, _numbers, message):
        misfits = re.findall(r"^- (.*)", message.partition("fit no class:")[2].partition("List only")[0], re.MULTILINE)
        return classes({self.class_of(text): [] for text in misfits})


def steps_of(engine):
    return ["ask" if isinstance(each, Choose) else step_of(each.prompt.message) for each in engine.requests]
