"""What a run would cost, as fields and in plain words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    what: str
    calls: int  # at most
    prompt_tokens: int  # of all its calls, from a sample of prompts
    output_tokens: int
    spared_tokens: int = 0  # of the prompts', if the model does well with several documents in one call


@dataclass(frozen=True)
class EngineSize:
    model: str
    weight_bytes: int
    bytes_per_prompt: int  # the key-value cache of a prompt of the usual length
    gpus: int  # of each engine; 0 on CPUs
    max_replicas: int


@dataclass(frozen=True)
class Forecast:
    asked: int
    steps: list[Step]
    texts_to_encode: int
    driver_bytes: int  # at the peak, with Ray's own processes
    machine_bytes: int
    engines: list[EngineSize]
    disk_bytes: int  # for the shards, at the peak
    fewest_asked: int  # less than `asked` if a target may be proven sooner
    prices: tuple[float, float] | None  # of a million tokens read, and written

    @property
    def cost(self) -> tuple[float, float] | None:
        """The least and the most, in the prices' currency."""
        if self.prices is None:
            return None
        most = (self.prices[0] * self.prompt_tokens + self.prices[1] * self.output_tokens) / 1e6
        return (most - self.prices[0] * self.spared_tokens / 1e6) * self._least_share, most

    @property
    def _least_share(self) -> float:
        return self.fewest_asked / self.asked if self.asked else 1.0

    @property
    def calls(self) -> int:
        return sum(step.calls for step in self.steps)

    @property
    def prompt_tokens(self) -> int:
        return sum(step.prompt_tokens for step in self.steps)

    @property
    def spared_tokens(self) -> int:
        return sum(step.spared_tokens for step in self.steps)

    @property
    def output_tokens(self) -> int:
        return sum(step.output_tokens for step in self.steps)

    def rows(self) -> list[list[str]]:
        steps = [*self.steps, Step("Total", self.calls, self.prompt_tokens, self.output_tokens)]
        return [
            ["To", "Calls, at most", "Tokens read, about", "Tokens written, about"],
            *([each.what, f"{each.calls:,}", _rough(each.prompt_tokens), _rough(each.output_tokens)] for each in steps),
        ]

    def findings(self) -> list[str]:
        is_range = self.fewest_asked < self.asked
        lines = [
            f"Nodes to ask about: {f'{self.fewest_asked:,} to ' * is_range}{self.asked:,}. "
            f"Model calls: at most {self.calls:,}"
            + ("; cached answers would make them fewer." if self.calls else ", and no tokens.")
        ]
        fewest_read = self.prompt_tokens - self.spared_tokens
        if self.spared_tokens:
            lines.append(
                f"If the model does as well with several documents in a call, it reads {_rough(fewest_read)} tokens."
            )
        if is_range:
            tokens = f", with about {_rough(round(self._least_share * fewest_read))} tokens read" * bool(self.calls)
            lines.append(f"The fewest{tokens}, hold if the first round learns nearly all; the most is the budget.")
        if cost := self.cost:
            lines.append(f"Cost at your prices: about {f'{cost[0]:,.2f} to ' * (cost[0] < cost[1])}{cost[1]:,.2f}.")
        if self.texts_to_encode:
            lines.append(f"Texts for the encoder: at most {self.texts_to_encode:,}.")
        short = " That is too little." if self.driver_bytes > self.machine_bytes else ""
        lines.append(
            f"Memory for the graph: about {_size(self.driver_bytes)} on this machine, "
            f"which has {_size(self.machine_bytes)}.{short}"
        )
        lines.append(f"Disk for its shards: about {_size(self.disk_bytes)}.")
        for each in self.engines:
            where = f"on {each.gpus} GPU{'s' * (each.gpus > 1)}" if each.gpus else "on the CPU"
            lines.append(
                f"Memory for each engine of {each.model} (at most {each.max_replicas}, {where}): "
                f"{_size(each.weight_bytes)} of weights, and {_size(each.bytes_per_prompt)} for each prompt in flight."
            )
        return [*lines, "This was a dry run: no weights were loaded, and nothing was written."]


def _rough(count: int) -> str:
    return f"{round(count, min(0, 2 - len(str(count)))):,}"


def _size(byte_count: int) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"
