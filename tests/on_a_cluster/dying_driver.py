"""The command, but in each stage one worker is killed: after it has written its output, and before it has reported.

Its first argument is a folder, which gets a file for each worker that was killed.
"""

import os
import signal
import sys
from pathlib import Path

from gclr.cli import main
from gclr.stages import runner

GRAVES = Path(sys.argv.pop(1))
spread = runner.Stages.map


def dying(function, stage):
    def task(argument):
        result = function(argument)
        if runner.WORKER in os.environ:
            try:
                (GRAVES / stage).touch(exist_ok=False)
            except FileExistsError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return task


runner.Stages.map = lambda stages, name, function, *rest: spread(stages, name, dying(function, name), *rest)
main()
