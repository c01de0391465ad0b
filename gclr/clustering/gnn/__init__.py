"""Graph neural networks that cluster. Subclass `ClusterNetwork` to bring your own."""

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors

__all__ = ["ClusterNetwork", "GraphTensors"]
