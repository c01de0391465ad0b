"""BERTopic's side, in the peers' environment."""

from pathlib import Path

import numpy as np
import pandas as pd
from bertopic import BERTopic
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.speed.sides import Figures


def named_clusters(folder: str, count: int) -> Figures:
    """Its default encoder is gclr's. Its UMAP is left unseeded, because a seed would hold it to one core."""
    nodes = pd.read_parquet(Path(folder, "nodes.parquet"))
    model = BERTopic(hdbscan_model=KMeans(count, n_init=10), vectorizer_model=CountVectorizer(stop_words="english"))
    topics, _ = model.fit_transform(nodes.text.tolist(), np.stack(nodes.embedding) if "embedding" in nodes else None)
    return {"names": model.get_topic_info().Name.tolist(), "nmi": normalized_mutual_info_score(nodes.label, topics)}
