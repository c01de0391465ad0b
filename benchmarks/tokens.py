"""The prompt tokens that `label` sends a hosted model for each answer, with one document a call and with several.

The batch files are answered from recorded answers, so this shows the cost, and nothing of a model's accuracy.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from transformers import AutoTokenizer

import gclr
from benchmarks.harness import parser, print_header, print_row
from gclr.codebook import spoken
from gclr.llm.spec import DEFAULT_CPU_MODEL


def reply(message: str, said: dict[str, str]) -> dict[str, Any]:
    def topic(text: str) -> str:
        return said.get(text) or text.partition("of the topic ")[2]

    if lines := re.findall(r'^(\d+)\. (".*")$', message, re.M):
        return {"answers": [{"number": int(at), "topic": topic(json.loads(text))} for at, text in lines]}
    options, answer = (
        json.loads(re.findall(r"above\? (.*)", message)[0]),
        topic(re.findall("Document: (.*)", message)[0]),
    )
    return {"answer": spoken(answer) if spoken(answer) in options else options[0]}


def requests_of(nodes: pd.DataFrame, said: dict[str, str], **chosen: Any) -> tuple[list[dict[str, Any]], int]:
    """With the number of answers."""
    bodies: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        chosen |= {"codebook": sorted(set(nodes.label)), "model": "recorded", "batch": folder, "model_version": folder}
        while True:
            try:
                return bodies, gclr.label(nodes[["id", "text"]], **chosen).summary["llm"]["answered"]
            except gclr.AnswersNeeded as waiting:
                for file in waiting.files:
                    with Path(folder, file.name.replace("requests", "results")).open("w") as results:
                        for request in map(json.loads, file.read_text().splitlines()):
                            bodies.append(body := request["body"])
                            message = {"content": json.dumps(reply(body["messages"][0]["content"], said))}
                            response = {"status_code": 200, "body": {"choices": [{"message": message}]}}
                            print(json.dumps({"custom_id": request["custom_id"], "response": response}), file=results)


def main() -> None:
    options = parser(__doc__, seeds=1)
    options.add_argument("graph", type=Path, help="A folder with nodes.parquet, in which every node has a label.")
    options.add_argument("answers", type=Path, help="A CSV file of `id` and `label`.")
    arguments = options.parse_args()
    nodes, tokenizer = (
        pd.read_parquet(arguments.graph / "nodes.parquet"),
        AutoTokenizer.from_pretrained(DEFAULT_CPU_MODEL),
    )
    answers = pd.read_csv(arguments.answers, dtype=str).set_index("id").label[nodes.id]
    said = dict(zip(nodes.text.str.split().str.join(" "), answers, strict=True))
    print_header("Budget", "Documents a call, at most", "Calls", "Tokens an answer", "With the reply's schema")
    for budget in ("10%", "100%"):
        for most in (1, 25):
            bodies, answered = requests_of(nodes, said, budget=budget, documents_per_call=most)
            read, schemas = (
                sum(len(tokenizer.encode(part(body))) for body in bodies)
                for part in (lambda body: body["messages"][0]["content"], lambda body: str(body["response_format"]))
            )
            print_row(budget, most, len(bodies), f"{read / answered:.0f}", f"{(read + schemas) / answered:.0f}")


if __name__ == "__main__":
    main()
