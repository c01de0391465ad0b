"""The least that a command on Ray could take. It imports neither torch nor any workflow."""

from benchmarks.speed.sides import Figures
from gclr.runtime.embedded import embedded_ray


def start_and_stop() -> Figures:
    with embedded_ray({}):
        return {}
