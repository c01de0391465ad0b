"""Find the network that the `method` setting names."""

import pkgutil

from gclr.clustering.gnn.network import ClusterNetwork
from gclr.errors import GclrError, first_line

_BUILT_IN = {"dmon": "DMoN", "mincut": "MinCut", "diffpool": "DiffPool", "dinknet": "DinkNet"}


def network_class(method: str) -> type[ClusterNetwork]:
    path = f"gclr.clustering.gnn.{method}:{_BUILT_IN[method]}" if method in _BUILT_IN else method
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:  # the user's module can raise anything
        raise GclrError(f"Cannot import the method {method}: {first_line(error)}") from error
    if not (isinstance(found, type) and issubclass(found, ClusterNetwork)):
        raise GclrError(f"The method {method} must be a subclass of gclr.clustering.gnn.ClusterNetwork.")
    return found
