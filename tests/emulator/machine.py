"""The emulated machine: its devices, streams and memory pool, and a count of what it is asked.

Work is queued on streams and runs as late as CUDA allows, so a missing wait gives wrong data.
"""

import threading
import weakref
from collections import Counter, defaultdict, deque
from contextlib import contextmanager
from types import SimpleNamespace

settings = SimpleNamespace(
    memory=2**34,  # bytes on each device
    pinned_memory=2**34,
    flush_subnormals=False,  # float64's too, unlike a GPU
    product_error=2.0**-22,  # of a float16 product, per coordinate
    checked=True,  # whether kernels' accesses are checked, and products made wrong on purpose
    forked=False,  # whether this is the child of a process that had used CUDA
    fault=None,  # see `failing`
)
# Launches by kernel, "product", "fill", "synchronisation", "allocation" and "bytes to ...".
counts = Counter()
allocations = weakref.WeakSet()
# CuPy's pool: for each stream, the sizes of the blocks that were freed and not returned.
cached_blocks = defaultdict(list)
_running = threading.RLock()  # the scheduler can run only one kernel at a time


class OutOfMemoryError(MemoryError):
    pass


class _StatusError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"{type(self).__name__} {status}")
        self.status = status


class CUDARuntimeError(_StatusError):
    pass


class CUDADriverError(_StatusError):
    pass


class CUBLASError(_StatusError):
    pass


# What CuPy raises for each kind of request: for lack of memory, and for any other reason.
_ERRORS = {
    "allocation": (OutOfMemoryError, lambda: CUDARuntimeError(999)),
    "launch": (lambda: CUDADriverError(2), lambda: CUDADriverError(701)),
    "product": (lambda: CUBLASError(3), lambda: CUBLASError(13)),
    **dict.fromkeys(
        ["pinned allocation", "copy", "fill", "wait", "stream", "free"],
        (lambda: CUDARuntimeError(2), lambda: CUDARuntimeError(999)),
    ),
}


def request(kind):
    """Called before each request to the driver, which `failing` may refuse."""
    if settings.fault:
        settings.fault(kind)


@contextmanager
def failing(refuses, for_memory=False):
    """Refuse a request if `refuses(its number, its kind)`. Gives the kinds of all the requests."""
    requests = []

    def fault(kind):
        requests.append(kind)
        if refuses(len(requests) - 1, kind):
            raise _ERRORS[kind][not for_memory]()

    settings.fault = fault
    try:
        yield requests
    finally:
        settings.fault = None


class _ThreadState(threading.local):
    def __init__(self):
        self.device, self.entered_streams = 0, []


_thread, _default_streams = _ThreadState(), {}


def current_device():
    return _thread.device


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        if not null:  # the first one also makes the context, which needs memory
            request("stream")
            if not settings.memory:
                raise CUDARuntimeError(2)
        self.device = current_device()
        self._queue, self._added, self.done_work = deque(), 0, 0

    def add(self, work):
        assert self.device == current_device(), "the stream is of another device"
        with _running:
            self._queue.append(work)
            self._added += 1

    def run(self, until):
        with _running:
            while self.done_work < until:
                try:
                    self._queue.popleft()()
                finally:
                    self.done_work += 1

    def record(self, event=None):
        event = event or Event()
        event.stream, event.position = self, self._added
        return event

    def wait_event(self, event):
        if not event.done:
            self.add(event.reach)

    def synchronize(self):
        self.record().synchronize()

    def __enter__(self):
        _thread.entered_streams.append(self)
        return self

    def __exit__(self, *error):
        _thread.entered_streams.pop()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.stream, self.position = None, 0

    @property
    def done(self):
        return self.stream.done_work >= self.position

    def reach(self):
        self.stream.run(self.position)

    def synchronize(self):
        request("wait")
        counts["synchronisation"] += not self.done
        self.reach()


def get_elapsed_time(start_event, end_event):
    """Not a time: the pieces of work in between."""
    assert start_event.done and end_event.done
    return float(end_event.position - start_event.position)


def get_device():
    if settings.forked:
        raise CUDARuntimeError(3)
    return current_device()


class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else device

    def __enter__(self):
        self._before, _thread.device = get_device(), self.id
        return self

    def __exit__(self, *error):
        _thread.device = self._before


def get_current_stream(device_id=-1):
    assert device_id == -1
    entered = [stream for stream in _thread.entered_streams if stream.device == current_device()]
    return entered[-1] if entered else _default_streams.setdefault(current_device(), Stream(True))


def live_allocations():
    """Those of the current device. Queued work holds them, as CuPy's pool reuses them in order."""
    with _running:
        return [each for each in allocations if each.device == current_device() and each.owner()]


def register(allocation, owner):
    """Take an allocation's memory from the pool or the driver, and pool it when `owner` dies."""
    request("allocation")
    size, blocks = allocation.size, cached_blocks[get_current_stream()]
    with _running:
        if fitting := [block for block in blocks if block >= size]:
            size = min(fitting)
            blocks.remove(size)
        elif size > free_bytes():
            _drop_cached_blocks(None)
            if size > free_bytes():
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        allocation.size = size
        allocations.add(allocation)
    counts["allocation"] += 1
    weakref.finalize(owner, blocks.append, size)


def _pools():
    return {
        each: blocks for each, blocks in cached_blocks.items() if each.device == current_device()
    }


def _drop_cached_blocks(stream):
    for each, blocks in _pools().items():
        if stream in (None, each):
            blocks.clear()


def free_all_blocks(stream=None):
    request("free")
    _drop_cached_blocks(stream)


def cached_bytes():
    return sum(map(sum, _pools().values()))


def held_bytes():
    """What the driver has given to CuPy, and no other library can have."""
    return sum(each.size for each in live_allocations()) + cached_bytes()


def free_bytes():
    return settings.memory - held_bytes()
