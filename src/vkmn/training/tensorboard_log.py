"""A synchronous TensorBoard log. `SummaryWriter` hangs if its thread fails on a full disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from vkmn.utils import distributed

_FLUSH_INTERVAL_SECONDS = 10


@contextmanager
def open_scalar_log(
    directory: Path, first_step: int
) -> Iterator[Callable[[str, float, int], None]]:
    """Yield a logger that supersedes earlier events from `first_step` on. Only rank 0 writes."""
    if not distributed.is_main_process():
        yield lambda *_: None
        return
    directory.mkdir(parents=True, exist_ok=True)
    with closing(EventsWriter(str(directory / "events"))) as writer:
        start, last_flush_time = SessionLog(status=SessionLog.START), time.monotonic()
        writer.write_event(Event(wall_time=time.time(), step=first_step, session_log=start))

        def log_scalar(name: str, value: float, step: int) -> None:
            nonlocal last_flush_time
            writer.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
            if time.monotonic() - last_flush_time > _FLUSH_INTERVAL_SECONDS:
                writer.flush()
                last_flush_time = time.monotonic()

        yield log_scalar
