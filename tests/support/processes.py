"""Server programs as local processes, on free loopback ports."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import psutil

HOST = "127.0.0.1"
_handed_out = set()


def free_port():
    while True:
        with socket.create_server((HOST, 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def wait_until(condition, seconds=180, interval=0.05):
    """Returns the first true value. The patience is for loaded machines, not a promise."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} s")
        time.sleep(interval)
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    """A command in a process group of its own. It can be stopped and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(word) for word in command], log, options
        self.popen = None

    def __enter__(self):
        try:
            return self.start().wait()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdout=log, stderr=log, process_group=0, **self.options
            )
        return self

    def ready(self):
        return True

    def wait(self):
        def ready_or_dead():
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.command} exited:\n{self.log.read_text()[-4000:]}")
            return self.ready()

        wait_until(ready_or_dead, seconds=400, interval=0.1)
        return self

    def family(self):
        """The process and all its descendants."""
        with suppress(psutil.NoSuchProcess):
            if self.popen and self.popen.poll() is None:
                parent = psutil.Process(self.popen.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def signal_all(self, number):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        if self.family():
            self.signal_all(signal.SIGSTOP)  # so that none starts a child that we would miss
            self.signal_all(signal.SIGKILL)
            self.popen.wait()

    def stop(self):
        """Asks it to end, and returns its exit status."""
        if self.family():
            self.signal_all(signal.SIGCONT)
            os.kill(self.popen.pid, self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(60)
            self.kill()
        return self.popen and self.popen.returncode
