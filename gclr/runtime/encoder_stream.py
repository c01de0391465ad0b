"""Stream texts through sentence encoders with Ray Data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.llm.encoder import EncoderSpec, SentenceEncoder
from gclr.runtime.part_stream import quieten_ray_data
from gclr.runtime.ray_cluster import RayCluster, hide_gpus, use_all_cores

# Short texts come in larger blocks, in which more of them have the same length and need no padding.
_CHARACTERS_PER_BLOCK, _TEXTS_PER_BLOCK = 2**17, (256, 2048)


class _EncodeBlock:
    def __init__(self, spec: EncoderSpec, on_gpu: bool, whole_machine: bool) -> None:
        if not on_gpu:
            hide_gpus()
        if whole_machine:
            use_all_cores()
        self._spec = spec
        self._encoder: SentenceEncoder | None = None

    def __call__(self, block: dict[str, Any]) -> dict[str, Any]:
        # Loaded here, because Ray Data answers an error in the constructor by restarting the actor.
        try:
            self._encoder = self._encoder or SentenceEncoder(self._spec)
            return {"position": block["position"], "vector": self._encoder.encode(block["text"].tolist())}
        except Exception as error:  # as a value: raised, it would reach the driver without its reason
            return {"error": [first_line(error)]}


def encode_texts(
    ray_cluster: RayCluster,
    on_gpu: bool,
    max_replicas: int,
    progress: Progress,
    spec: EncoderSpec,
    texts: Sequence[str],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ray_cluster.wait_for_one(on_gpu, f"The encoder {spec.name}", progress)
    import ray.data

    quieten_ray_data()
    table = pa.table({"position": np.arange(len(texts)), "text": pa.array(texts, pa.large_string())})
    size = int(np.clip(_CHARACTERS_PER_BLOCK * len(texts) / max(sum(map(len, texts)), 1), *_TEXTS_PER_BLOCK))
    blocks = [table.slice(at, size) for at in range(0, len(table), size)]
    # On one machine, one encoder on all cores is as fast as one a core, and loads once.
    whole_machine = not on_gpu and not ray_cluster.attached
    most = max(ray_cluster.total("GPU" if on_gpu else "CPU"), max_replicas)
    workers = 1 if whole_machine else max(1, min(len(blocks) // 4, most))
    # On a cluster, machines come and go. Here a crash would only repeat, and Ray prints a notice about restarts.
    restarts: dict[str, Any] = {} if ray_cluster.attached else {"max_restarts": 0}
    vectors = ray.data.from_arrow(blocks).map_batches(
        _EncodeBlock,
        fn_constructor_args=(spec, on_gpu, whole_machine),
        batch_size=size,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        num_cpus=1,
        num_gpus=int(on_gpu),
        **restarts,
    )
    try:
        for block in vectors.iter_batches(batch_size=None):
            if "error" in block:
                raise GclrError(f"The encoder {spec.name} failed: {block['error'][0]}")
            yield block["position"], block["vector"]
    except ray.exceptions.RayError as error:
        raise GclrError(f"The encoder {spec.name} failed: {first_line(error)}") from error
