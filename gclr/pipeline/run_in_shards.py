"""A stored run's nodes in shards, whichever format holds them, so that the stages know only those."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gclr.io.arrays import sparse
from gclr.io.graph import EdgeCounts, Graph
from gclr.io.node_files import TRACE_ROWS_PER_GROUP
from gclr.io.parquet_rows import ParquetRows, write_parquet
from gclr.io.shards import Sharding, Shards
from gclr.io.storage import writing
from gclr.run.stored_run import StoredRun
from gclr.stages.features import noise_rows
from gclr.stages.kept import KeptVectors, KeptViews
from gclr.stages.newcomers import OldNodes
from gclr.stages.read import SHARD_NODES
from gclr.stages.runner import Stages
from gclr.stages.views import sample_views, smooth
from gclr.views.features import Featuriser
from gclr.views.views import LINK_VIEWS, Viewer

# For the views of nodes whose other features were not kept.
_JOINED_ONLY = Featuriser(None, np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0))
OldViews = dict[str, tuple[Shards, str]]  # the shards and the column of each view over links


class RunInShards:
    def __init__(self, stored: StoredRun) -> None:
        self._stored, space = stored, stored.space
        # Format 1 kept no anchors. They will be its first nodes, which must then be a random sample.
        own = space.own if space is not None and space.viewer is None else None
        self.order = None if own is None else stored.shuffled(np.arange(len(stored)))
        self._is_mute = own is not None and not own.joined.any()
        if own is not None and self._is_mute:
            own.joined[:] = noise_rows(own.joined.shape, 0)

    def nodes(self, stages: Stages) -> OldNodes:
        stored, trace = self._stored, self._stored.trace
        if kept := stored.vectors(stages.machine):
            return OldNodes(trace, kept, stored.assignments, kept.sharding)
        vectors = stages.shards("old-vectors", sharding := Sharding(len(stored), SHARD_NODES))
        for shard in sharding if stored.space else ():
            nodes = sharding.nodes(shard)
            vectors.write(shard, stored.required_space().vectors(nodes if self.order is None else self.order[nodes]))
        if self.order is not None:
            trace = ParquetRows([stages.folder / "old-trace.parquet"])
            table = stored.trace.take(self.order, "id", "text").append_column("row", pa.array(self.order))
            with writing(trace.files[0]) as sink:
                write_parquet(sink, [table], TRACE_ROWS_PER_GROUP)
        return OldNodes(trace, vectors if stored.space else None, stored.assignments, sharding)

    def views(self, stages: Stages, vectors: Shards) -> tuple[Viewer, OldViews]:
        """Those of format 1 are made anew, from its features and links."""
        stored = self._stored
        if (viewer := stored.required_space().viewer) is not None:
            return viewer, {name: (vectors, name) for name in LINK_VIEWS if name in vectors.names()}
        stages = stages.within("old-views")
        batches = [sparse(batch, "neighbours", len(stored)) for _, batch in stored.trace.batches("neighbours")]
        adjacency = sp.vstack(batches, "csr")[self.order][:, self.order]
        links = stages.shards("links", vectors.sharding)
        for shard in links.sharding:
            links.write(shard, {"neighbours": adjacency[links.sharding.nodes(shard)]})
        graph = Graph(vectors, links, "", EdgeCounts(adjacency.nnz // 2))
        weight = 1.0 if self._is_mute else stored.summary.settings.get("link_weight")
        shards = sample_views(stages, smooth(stages, graph, _JOINED_ONLY, vectors, weight != 0), weight, False).shards
        return shards.viewer, {name: (each, "spread") for name, each in shards.over_links.items()}

    def kept_views(self, stages: Stages, vectors: Shards) -> KeptViews:
        """In the run's own order of nodes."""
        viewer, over_links = self.views(stages, vectors)
        places = None if self.order is None else np.argsort(self.order)
        wording = self._stored.required_space().wording if "words" in vectors.names() else None
        return KeptViews(KeptVectors(vectors, over_links, places), len(self._stored), viewer, wording, stages)
