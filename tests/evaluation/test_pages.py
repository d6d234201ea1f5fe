import base64
import io

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.browser import count_broken_images, open_page
from tests.evaluation.datasets import (
    FirstFrameModel,
    write_cdnet_video,
    write_clip,
    write_images,
    write_moving_block_video,
)

NAME_WITH_MARKUP = '<img src=x onerror="alert(1)"> & $\\x$ 名'


def test_worst_frames_are_sorted_and_coloured_by_error_type(tmp_path):
    truths, masks = np.zeros((2, 20, 32, 128), np.uint8)
    truths[:, :, :64], masks[:, :, :64] = 255, 255
    masks[12] = np.roll(masks[12], 32, axis=1)
    masks[3, 0, -1] = 255
    video = write_cdnet_video(tmp_path / "video", np.full((20, 32, 128, 3), 100, np.uint8), truths)

    result = unstill.evaluate(
        video, results=write_images(tmp_path / "bin", "bin", masks), output=tmp_path / "page.html"
    )

    (worst,) = result.models[0].worst.values()
    assert [frame.number for frame in worst] == [13, 4]
    assert worst[0].image in (tmp_path / "page.html").read_text(encoding="utf-8")
    image = np.asarray(Image.open(io.BytesIO(base64.b64decode(worst[0].image.split(",")[1]))), int)
    missed, detected, false_alarm, background = image[16, 16::32]
    assert missed[2] > missed[0] + 100
    assert false_alarm[0] > false_alarm[2] + 100
    assert detected.min() > 200 > 80 > background.max()


@pytest.mark.slow
def test_mask_page_is_self_contained_sortable_and_escaped(tmp_path):
    for name in ("a/one", "a/two", "b/three"):
        write_moving_block_video(tmp_path / "dataset" / name)
    models = {"weak": FirstFrameModel(70), NAME_WITH_MARKUP: FirstFrameModel(3), "good": FirstFrameModel(25)}
    result = unstill.evaluate(tmp_path / "dataset", models, output=tmp_path / "page.html")

    def rank_models(metric):
        return [item.model for item in sorted(result.models, key=lambda item: -getattr(item.overall, metric))]

    with open_page(tmp_path / "page.html", look="dark", width=400) as page:
        names = page.locator("#overall tbody th")
        assert names.all_inner_texts() == rank_models("f")
        for order in (rank_models("pwc"), rank_models("pwc")[::-1]):
            page.click("#overall th:has-text('PWC')")
            assert names.all_inner_texts() == order
        assert page.locator(".chart svg:visible").count() == 1 + 3
        assert page.locator(".time-chart .keys > span").all_inner_texts() == list(models) * 3
        assert page.locator("figure img").count() == page.locator("img").count() > 0
        assert count_broken_images(page) == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.slow
def test_event_page_positions_misses_and_false_alarms(tmp_path):
    write_clip(tmp_path / "yard.mp4", [(4, 20)])
    (tmp_path / "events.csv").write_text("start,end\n1,2\n")
    unstill.evaluate(tmp_path, {NAME_WITH_MARKUP: "mog2"}, output=tmp_path / "page.html")

    with open_page(tmp_path / "page.html") as page:
        assert page.inner_text("#overall tbody th") == NAME_WITH_MARKUP
        assert page.inner_text("section p.warn") == "Missed: 00:00:01.000 to 00:00:02.000"
        lane, alarm = (page.locator(item).first.bounding_box() for item in (".lane", ".lane .bad"))
        assert (alarm["x"] - lane["x"]) / lane["width"] == pytest.approx(4 / 6, abs=0.05)
