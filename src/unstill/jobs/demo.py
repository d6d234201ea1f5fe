"""`demo`: a first result with no footage of one's own."""

from unstill.core.atomic_files import PathLike
from unstill.core.output_guard import check_output_directory, protect_inputs
from unstill.events.records import ScanResult
from unstill.jobs.scan.report_writer import check_report_files
from unstill.jobs.scan.run import scan
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.frame_loop import Progress
from unstill.synthetic.demo_scene import FPS, create_demo_scene
from unstill.video.writer import open_writer

_VIDEO = "unstill-demo.mp4"


@protect_inputs()
def demo(
    output: PathLike = "unstill-demo",
    *,
    model: str | Model | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ScanResult:
    """Draw a street in wind and passing cloud, with three periods of traffic, and scan it.

    Parameters
    ----------
    output : path
        A directory for the video, ``unstill-demo.mp4``, and for the scan's ``index.html`` and clips.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the steps done and their number: drawing is the first, and scanning the second.
    """
    background_model, scene = create_from_spec(model), create_demo_scene()
    video = check_output_directory(output) / _VIDEO
    check_report_files(video.parent, one_video=False, overwrite=overwrite)
    report = progress or (lambda _done, _total: None)
    with open_writer(video, fps=FPS, overwrite=overwrite) as writer:
        for rendered in scene:
            writer.write(rendered.picture)
            report(writer.count / scene.frames, 2)
    return scan(
        video,
        output,
        model=background_model,
        boxes=True,
        overwrite=overwrite,
        progress=lambda done, _total: report(1 + done, 2),
    )
