"""Scanning of stored inputs: tasks go to the workers, and results come back in the order of the inputs."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from unstill.core.errors import OutputError, UnstillError
from unstill.core.redaction import get_logger, redact_text
from unstill.events.records import Event, FileResult
from unstill.jobs.scan.chunk import ChunkResult, scan_chunk
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.event_clips import (
    SOURCE_CHANGED_PROBLEM,
    EventMedia,
    add_problem,
    write_scene_images,
    write_stored_media,
)
from unstill.jobs.scan.executors import InlineExecutor, Workers, connect_cluster, start_local_workers
from unstill.jobs.scan.fingerprint import compute_digest, read_fingerprint
from unstill.jobs.scan.occupancy import OccupancyClassifier
from unstill.jobs.scan.plan import Chunk, InputPlan
from unstill.jobs.scan.result_merger import RecordingMerger, ScannedFile
from unstill.jobs.scan.scan_directory import ScanDirectory
from unstill.jobs.scan.state_file import StateFile
from unstill.kernels.threads import get_threads
from unstill.pipeline.stop_token import StopToken
from unstill.tracking.zones import parse_zones

_MIN_POOL_PIXELS = 1.5e9  # about the work that two cores do while worker processes start
_DETECTOR_START_UP_FACTOR = 20  # a worker that loads PyTorch takes this much longer to start
_BYTES_PER_WORKER, _BYTES_PER_DETECTOR = 500e6, 1.3e9
_MAX_CHUNK_FRACTION = 0.7
_PREFETCHED_TASKS_PER_WORKER = 8  # so that one slow file does not idle the other workers
_EVENTS_PER_TASK = 20
_POST_ANALYSIS_SETTINGS = {"min_length", "merge", "max_pause", "max_length", "classes", "keep_unknown"}

_logger = get_logger(__name__)


class _MediaJob(NamedTuple):
    """`media` is None for each event whose files come from `tasks`, which map event indices to a future."""

    file: ScannedFile
    media: list[EventMedia | None]
    tasks: dict[tuple[int, ...], Future[list[EventMedia]]]


class BatchScanner:
    """Scans stored inputs. `on_progress` receives the number of inputs done, with a fraction for the current one.

    Attributes
    ----------
    resumed_count : int
        The inputs for which an earlier run had left everything.
    out_of_range : list of str
        The inputs that lie outside the wall-clock range.
    """

    def __init__(
        self,
        plans: Iterable[InputPlan],
        config: ScanConfig,
        directory: ScanDirectory | None,
        stop: StopToken,
        on_progress: Callable[[float], None],
    ) -> None:
        self._plans, self._config, self._directory = iter(plans), config, directory
        self._stop, self._on_progress = stop, on_progress
        self._occupancy = OccupancyClassifier(config)
        self._media_jobs: deque[_MediaJob] = deque()
        self._done_count = 0.0
        self._recomputed_names: set[str] = set()
        self.resumed_count = 0
        self.out_of_range: list[str] = []

    def run(self, cluster: str | None) -> Generator[Event | FileResult]:
        """Yield each event, once its clip is written, and after its events the result of each file."""
        with connect_cluster(cluster) if cluster else self._start_local_workers() as self._workers:
            merger = RecordingMerger(self._config)
            for plan, chunk, future in _prefetch(
                self._submit_chunks(), _PREFETCHED_TASKS_PER_WORKER * self._workers.size
            ):
                if chunk is None or (chunk is plan.chunks[0] and not plan.is_continuation):
                    yield from self._process_items(merger.finish())
                    merger = RecordingMerger(self._config)
                if chunk and future:
                    yield from self._process_items(merger.add_chunk(plan, chunk, self._get_chunk_result(chunk, future)))
                    if chunk is plan.chunks[-1] and not self._config.join:
                        yield from self._process_items(merger.finish())
                elif plan.problem:
                    failure = FileResult(path=plan.input.path, status="failed", problems=[plan.problem])
                    yield from self._process_items([ScannedFile(plan, failure)])
                else:
                    self.out_of_range.append(plan.input.path)
                self._done_count += 1 / max(len(plan.chunks), 1)
                self._on_progress(self._done_count)
            yield from self._process_items(merger.finish(), is_last=True)

    def _start_local_workers(self) -> AbstractContextManager[Workers]:
        """Plan inputs until it is clear whether worker processes would be faster than threads in this one."""
        core_count, planned, detect = get_threads(), [], self._config.settings.detect
        pixel_counts: list[float] = []
        min_pixel_count = _MIN_POOL_PIXELS * (_DETECTOR_START_UP_FACTOR if detect else 1)

        def is_pool_faster() -> bool:
            total = sum(pixel_counts)
            return (
                total >= min_pixel_count and len(pixel_counts) > 1 and max(pixel_counts) < _MAX_CHUNK_FRACTION * total
            )

        while core_count > 1 and (len(pixel_counts) < core_count or not is_pool_faster()):
            if (plan := next(self._plans, None)) is None:
                break
            planned.append(plan)
            pixel_counts += [chunk.pixel_count for chunk in plan.chunks]
        self._plans = itertools.chain(planned, self._plans)
        if not is_pool_faster():
            return nullcontext(Workers(InlineExecutor(), 0))
        return start_local_workers(core_count, len(pixel_counts), _BYTES_PER_WORKER + _BYTES_PER_DETECTOR * detect)

    def _submit_chunks(self) -> Iterator[tuple[InputPlan, Chunk | None, Future[ChunkResult] | None]]:
        """Yield each chunk with the future of its result. An input without chunks is yielded once."""
        analysis_key = _compute_analysis_key(self._config)
        for plan in self._plans:
            if not plan.chunks:
                yield plan, None, None
            for index, chunk in enumerate(plan.chunks):
                fingerprints = [info.fingerprint for info in (chunk.info, chunk.predecessor) if info]
                cache = self._directory and self._directory.get_chunk_cache(
                    plan.input.name, index, analysis_key, fingerprints, chunk.start, str(chunk.end)
                )
                future: Future[ChunkResult] = Future()
                if cache and (result := cache.read(ChunkResult)):
                    future.set_result(result)
                elif not self._stop.is_stopped:
                    on_frame = None if self._workers.size else partial(self._report_frame, chunk, len(plan.chunks))
                    future = self._submit_task(plan, _scan_and_cache_chunk, cache, chunk, self._config, on_frame)
                yield plan, chunk, future

    def _submit_task[T](self, plan: InputPlan, function: Callable[..., T], *arguments: Any) -> Future[T]:
        self._recomputed_names.add(plan.input.name)
        return self._workers.executor.submit(function, *arguments)

    def _report_frame(self, chunk: Chunk, chunk_count: int, time: float) -> None:
        self._on_progress(self._done_count + min((time - chunk.start) / (chunk.duration or 1), 1) / chunk_count)

    def _get_chunk_result(self, chunk: Chunk, future: Future[ChunkResult]) -> ChunkResult:
        """A chunk that failed or was cancelled becomes a gap."""
        is_cancelled = self._stop.is_stopped and future.cancel()
        outcome = "The scan was stopped." if is_cancelled else _get_outcome(future)
        if isinstance(outcome, str):
            return ChunkResult(problems=[outcome], gaps=[(chunk.start, chunk.start + chunk.duration)])
        return outcome

    def _process_items(
        self, items: Iterable[Event | ScannedFile], *, is_last: bool = False
    ) -> Iterator[Event | FileResult]:
        """Submit the media tasks of finished files, and yield the results that are complete."""
        for item in self._occupancy.add_items(items, is_last=is_last):
            if isinstance(item, ScannedFile) and self._directory:
                self._media_jobs.append(self._submit_media(item, self._directory))
            elif not self._directory:
                yield item if isinstance(item, Event) else _check_source(item)
        while self._directory and self._media_jobs:
            if not (is_last or all(future.done() for future in self._media_jobs[0].tasks.values())):
                break
            result = self._finish_media(self._media_jobs.popleft(), self._directory)
            yield from result.events
            yield result

    def _submit_media(self, file: ScannedFile, directory: ScanDirectory) -> _MediaJob:
        job = _MediaJob(file, directory.prepare_file(file) if file.result.frames else [], {})
        missing_indices = [index for index, media in enumerate(job.media) if media is None]
        for indices in itertools.batched(missing_indices, _EVENTS_PER_TASK, strict=False):
            requests = [file.requests[index] for index in indices]
            job.tasks[indices] = self._submit_task(
                file.plan, write_stored_media, requests, file.plan.input.name, self._config
            )
        return job

    def _finish_media(self, job: _MediaJob, directory: ScanDirectory) -> FileResult:
        file, result = job.file, job.file.result
        if not result.frames:
            return result
        for indices, future in job.tasks.items():
            if isinstance(outcome := _get_outcome(future), str):
                outcome = [EventMedia(problem=f"Clips could not be made. {outcome}")] * len(indices)
            for index, written in zip(indices, outcome, strict=True):
                job.media[index] = written
        all_media = list(filter(None, job.media))
        for event, media in zip(result.events, all_media, strict=True):
            media.apply_to_event(event)
            add_problem(result, media.problem)
        write_scene_images(result, file.scene_jpeg, file.heatmap, file.plan.input.name, directory.output)
        _check_source(file)
        directory.commit_file(file, all_media)
        self.resumed_count += file.plan.input.name not in self._recomputed_names
        return result


def _check_source(file: ScannedFile) -> FileResult:
    """Return the result of `file`, marked as damaged if its source has changed since it was planned."""
    if file.plan.chunks and file.plan.info.has_changed():
        add_problem(file.result, SOURCE_CHANGED_PROBLEM)
        if file.result.occupancy == "empty":
            file.result.occupancy = "uncertain"
    return file.result


def _compute_analysis_key(config: ScanConfig) -> str:
    """Return a digest of the options on which a chunk's result depends."""
    settings = {name: value for name, value in vars(config.settings).items() if name not in _POST_ANALYSIS_SETTINGS}
    zones = *parse_zones(config.settings.zones), *parse_zones(config.settings.exclude, "exclusion")
    paths = [Path(zone.file) for zone in zones if zone.file]
    if config.settings.detector and Path(config.settings.detector).is_dir():
        paths += sorted(Path(config.settings.detector).iterdir())
    fingerprints = [read_fingerprint(path) for path in paths]
    return compute_digest(config.model.name, config.model.parameters, settings, fingerprints, config.fps)


def _scan_and_cache_chunk(
    cache: StateFile | None, chunk: Chunk, config: ScanConfig, on_frame: Callable[[float], None] | None
) -> ChunkResult:
    """The worker writes the cache itself, so that a killed scan loses only its running tasks."""
    result = scan_chunk(chunk, config, on_frame)
    if cache and result.frame_count and not chunk.info.has_changed():
        cache.write(result)
    return result


def _get_outcome[T](future: Future[T]) -> T | str:
    """Return a task's result, or the cause of its failure. Only an OutputError, such as a full disk, ends the scan."""
    try:
        return future.result()
    except OutputError:
        raise
    except UnstillError as error:
        return str(error)
    except Exception as error:
        _logger.debug("A task failed.", exc_info=error)
        return redact_text(f"It could not be processed ({type(error).__name__}: {error}).")


def _prefetch[T](items: Iterator[T], count: int) -> Iterator[T]:
    """Yield `items`, while staying `count` items ahead of the consumer."""
    buffer = deque(itertools.islice(items, count))
    for item in items:
        buffer.append(item)
        yield buffer.popleft()
    while buffer:
        yield buffer.popleft()
