"""The emulated machine: its devices and streams, its settings, and a count of what it is asked.

Work is queued on streams and runs as late as CUDA allows, so a missing wait gives wrong data.
"""

import weakref
from collections import Counter, deque
from types import SimpleNamespace

settings = SimpleNamespace(
    memory=2**34,  # bytes on each device
    flush_subnormals=False,  # float64's too, unlike a GPU
    product_error=2.0**-22,  # of a float16 product, per coordinate
)
# Launches by kernel, "product", "fill", "synchronisation", "allocation" and "bytes to ...".
counts = Counter()
allocations = weakref.WeakSet()


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.device = Device.current
        self._queue, self.done_work = deque(), 0

    def add(self, work):
        assert self.device == Device.current, "the stream is of another device"
        self._queue.append(work)

    def run(self, until):
        while self.done_work < until:
            self.done_work += 1
            self._queue.popleft()()

    def record(self, event=None):
        event = event or Event()
        event.stream, event.position = self, self.done_work + len(self._queue)
        return event

    def wait_event(self, event):
        if not event.done:
            self.add(event.reach)

    def synchronize(self):
        self.record().synchronize()

    def __enter__(self):
        _entered.append(self)
        return self

    def __exit__(self, *error):
        _entered.pop()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.stream, self.position = None, 0

    @property
    def done(self):
        return self.stream.done_work >= self.position

    def reach(self):
        self.stream.run(self.position)

    def synchronize(self):
        counts["synchronisation"] += not self.done
        self.reach()


def get_elapsed_time(start_event, end_event):
    """Not a time: the pieces of work in between."""
    assert start_event.done and end_event.done
    return float(end_event.position - start_event.position)


class Device:
    current = 0

    def __init__(self, device=None):
        self.id = Device.current if device is None else device

    def __enter__(self):
        self._before, Device.current = Device.current, self.id
        return self

    def __exit__(self, *error):
        Device.current = self._before


_entered, _default_streams = [], {}


def get_current_stream(device_id=-1):
    assert device_id == -1
    entered = [stream for stream in _entered if stream.device == Device.current]
    return entered[-1] if entered else _default_streams.setdefault(Device.current, Stream())


def live_allocations():
    """Those of the current device. Queued work holds them, as CuPy's pool reuses them in order."""
    return [each for each in allocations if each.device == Device.current and each.owner()]


def free_bytes():
    return settings.memory - sum(each.values.nbytes for each in live_allocations())
