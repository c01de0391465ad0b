"""Run the command, noting every process that it starts and every address that they listen on or connect to."""

import contextlib
import signal
import subprocess
import tempfile
import time

import psutil

from tests.helpers import GCLR

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


class Watched:
    def __init__(self, *arguments, **options):
        self._stdout, self._stderr = (tempfile.TemporaryFile("w+") for _ in range(2))  # noqa: SIM115
        command = [*GCLR, *map(str, arguments)]
        self.process = psutil.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
            **options,
        )
        self.descendants, self.addresses, self.titles = set(), set(), set()

    def until(self, condition, seconds=400):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and not condition():
            if time.monotonic() > deadline:
                self.process.terminate()
                raise TimeoutError(self.finish().stderr)
            self._look()
            time.sleep(1)  # looking is costly, and would starve the model of its cores
        return self

    def finish(self):
        self.until(lambda: False)
        self.returncode = self.process.returncode
        for name, file in (("stdout", self._stdout), ("stderr", self._stderr)):
            with file:
                file.seek(0)
                setattr(self, name, file.read())
        return self

    def survivors(self):
        alive = []
        for process in self.descendants:
            with contextlib.suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process.cmdline())
        return alive

    def _look(self):
        with contextlib.suppress(psutil.Error):
            self.descendants |= set(self.process.children(recursive=True))
        for process in [self.process, *self.descendants]:
            with contextlib.suppress(psutil.Error):
                self.titles.add(" ".join(process.cmdline()))
                for link in process.net_connections("tcp"):
                    if link.status == psutil.CONN_LISTEN:
                        self.addresses.add(link.laddr.ip)
                    elif link.raddr and link.raddr.port != 443:  # the model hub
                        self.addresses.add(link.raddr.ip)
