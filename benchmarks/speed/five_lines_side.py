"""What a user would write without gclr. It names nothing, and writes no file."""

from pathlib import Path

import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.speed.sides import Figures


def clusters(folder: str, count: int) -> Figures:
    nodes = pd.read_parquet(Path(folder, "nodes.parquet"))
    vectors = SentenceTransformer("all-MiniLM-L6-v2").encode(nodes.text.tolist())
    return {"nmi": normalized_mutual_info_score(nodes.label, KMeans(count).fit_predict(vectors))}
