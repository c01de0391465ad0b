"""Stream the driver's texts through encoders on a cluster, for a graph whose shards its workers cannot reach."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.llm.encoder import EncoderSpec, SentenceEncoder, text_blocks
from gclr.runtime.executor import quieten_ray_data
from gclr.runtime.ray_cluster import RayCluster, hide_gpus


class _EncodeBlock:
    def __init__(self, spec: EncoderSpec, on_gpu: bool) -> None:
        if not on_gpu:
            hide_gpus()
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
    blocks = [table.slice(block.start, len(block)) for block in text_blocks(texts)]
    workers = max(1, min(len(blocks) // 4, max(ray_cluster.total("GPU" if on_gpu else "CPU"), max_replicas)))
    vectors = ray.data.from_arrow(blocks).map_batches(
        _EncodeBlock,
        fn_constructor_args=(spec, on_gpu),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        num_cpus=1,
        num_gpus=int(on_gpu),
    )
    try:
        for block in vectors.iter_batches(batch_size=None):
            if "error" in block:
                raise GclrError(f"The encoder {spec.name} failed: {block['error'][0]}")
            yield block["position"], block["vector"]
    except ray.exceptions.RayError as error:
        raise GclrError(f"The encoder {spec.name} failed: {first_line(error)}") from error
