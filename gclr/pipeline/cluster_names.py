"""The codebook of a `cluster` run: its clusters' keywords, their names, and their parents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gclr.codebook import Codebook, Concept
from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Templates
from gclr.methods.gclr.levels import broad_groups
from gclr.methods.gclr.names import NO_CONTENT, complete_codebook
from gclr.methods.gclr.naming import Namer
from gclr.methods.gclr.profiles import Profile, profile_clusters
from gclr.pipeline.base_run import BaseRun
from gclr.views.views import GraphViews


@dataclass(frozen=True)
class ClusterNames:
    """`of_core` are beliefs about the sample's first nodes. Those in the group for non-answers are passed over."""

    graph: Graph
    sample: GraphViews
    namer: Namer | None
    progress: Progress

    def profiles(self, of_core: Beliefs) -> list[Profile]:
        with self.progress.stage("find keywords"):
            return profile_clusters(self.graph, of_core, self.sample.coarse(of_core.class_count), self.sample.originals)

    def codebook(self, profiles: list[Profile], settled: dict[int, Concept], taken: Sequence[str] = ()) -> Codebook:
        taken = [*taken, NO_CONTENT.name]
        if self.namer is None:
            return complete_codebook(profiles, settled, taken)
        with self.progress.stage("name the clusters"):
            return complete_codebook(profiles, settled | self.namer.propose(profiles, settled, taken), taken)

    def with_parents(self, codebook: Codebook, of_core: Beliefs, most: int) -> Codebook:
        k, originals = of_core.class_count, self.sample.originals
        count, nodes = min(most, max(2, k // 2)), originals[of_core.best[originals] < k]
        groups = broad_groups(self.sample.diffused[nodes], of_core.best[nodes], k, count)
        broad = replace(of_core, classes=np.append(groups, count)[of_core.classes], class_count=count)
        # A group of one cluster has its name.
        alone = {at: codebook.classes[np.argmax(groups == at)] for at in np.flatnonzero(np.bincount(groups) == 1)}
        of_parents = replace(self, namer=self.namer and replace(self.namer, kind="parent"))
        names = of_parents.codebook(self.profiles(broad), alone, codebook.names).names
        return codebook.under([names[group] for group in groups])


def namer_of(run: BaseRun[Any], model: LanguageModel, templates: Templates, refine: bool = True) -> Namer:
    settings, is_small = run.settings, run.model_spec is not None and run.model_spec.is_weak
    wishes = (settings.about, run.characters // 3, refine, settings.language)
    return Namer(run.graph, model, templates, *wishes, in_one_call=settings.batch is not None, is_small=is_small)


def with_empty_group(codebook: Codebook) -> Codebook:
    empty = NO_CONTENT.model_copy(update={"parent": NO_CONTENT.name if codebook.top_level else None})
    return Codebook(classes=(*codebook.classes, empty))
