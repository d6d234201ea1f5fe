import numpy as np
import pytest

from unstill.synthetic import actor_factory
from unstill.synthetic.actors.compositor import ShadowModel
from unstill.synthetic.actors.person import MOTIONS
from unstill.synthetic.backgrounds.clutter import create_clutter_background
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.conditions import Conditions, create_empty_scene
from unstill.synthetic.drawing.textures import Textures
from unstill.synthetic.effects.sensor import Codec
from unstill.synthetic.sampler import random_scene


def create_test_scene(environment, frames=200, seed=0, **conditions):
    return create_empty_scene(seed, environment, (160, 120), frames, 25, Conditions(**conditions))


def compute_difference(first, second):
    return np.abs(first.picture.astype(int) - second.picture).max(axis=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(128, 96), (17, 33), (333, 50)])
def test_random_scenes_draw_at_any_size_and_length(size):
    rng, values = np.random.default_rng(size), set()
    for frames in [1, 2, *rng.integers(3, 400, 60)]:
        rendered = random_scene(rng, *size, int(frames)).render(int(rng.integers(frames)))
        assert rendered.picture.shape == (size[1], size[0], 3)
        assert np.array_equal(rendered.ids > 0, rendered.truth == 255)
        values |= set(np.unique(rendered.truth))
    assert values == {0, 50, 255}


@pytest.mark.parametrize("seed", range(25))
def test_a_frame_depends_on_the_seed_and_its_time_alone(seed):
    in_order, shuffled = (random_scene(np.random.default_rng(seed), 64, 48, 40) for _ in range(2))
    rendered_frames = list(in_order)
    for time in np.random.default_rng(0).permutation(40)[:8].tolist():
        shuffled.render(39 - time, empty=True)
        rendered = shuffled.render(time)
        assert np.array_equal(rendered.picture, rendered_frames[time].picture)
        assert np.array_equal(rendered.truth, rendered_frames[time].truth)


def test_a_frame_outside_the_scene_is_refused():
    with pytest.raises(IndexError, match="0 to 4, not 5"):
        create_test_scene("park", frames=5).render(5)


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_labels_lie_where_the_image_differs_from_the_empty_scene(environment):
    scene = create_test_scene(environment, sway=2, shake=2, light=1, rain=1, noise=3)
    scene.actors = actor_factory.create_traffic(np.random.default_rng(1), scene, 25)
    labelled = differing = both = 0
    for time in range(0, 200, 10):
        rendered, empty = scene.render(time), scene.render(time, empty=True)
        assert not empty.truth.any()
        changed, truth = compute_difference(rendered, empty) > 15, rendered.truth == 255
        labelled, differing, both = labelled + truth.sum(), differing + changed.sum(), both + (changed & truth).sum()
    assert both > 0.9 * labelled > 0
    assert both > 0.6 * differing  # the rest are the soft edges of small actors


def test_a_shadow_darkens_by_its_strength():
    scene = create_test_scene("park", shadows=0.5)
    scene.actors = [actor_factory.create_single_actor(np.random.default_rng(0), scene, 25, "walking")]
    rendered, empty = scene.render(110), scene.render(110, empty=True)
    shadow = rendered.truth == 50
    assert shadow.sum() > 50
    assert np.median(rendered.picture[shadow, 1] / empty.picture[shadow, 1]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("motion", MOTIONS)
def test_each_motion_goes_from_left_to_right(motion):
    scene = create_test_scene("park")
    scene.actors = [actor_factory.create_single_actor(np.random.default_rng(0), scene, 25, motion)]
    pixels = [np.nonzero(rendered.truth) for rendered in scene if rendered.truth.any()]
    assert pixels[0][1].mean() < 60
    assert pixels[-1][1].mean() > 100
    heights = [np.ptp(rows) for rows, columns in pixels if 20 < columns.mean() < 140]
    assert (min(heights) < 0.82 * max(heights)) == (motion in ("picking-up", "sitting-down", "standing-up"))


def test_an_actor_is_hidden_by_what_stands_nearer():
    scene = create_test_scene("park")
    scene.actors = [actor_factory.create_single_actor(np.random.default_rng(0), scene, 25, "walking")]
    unoccluded = scene.render(110).truth
    scene.background.depth_rows[:, 80:] = 1000
    assert unoccluded[:, 80:].any()
    assert np.array_equal(scene.render(110).truth, unoccluded * (np.arange(160) < 80))


def test_a_baked_actor_is_in_the_image_and_not_in_the_truth():
    scene = create_test_scene("park")
    before = scene.render(0)
    scene.bake_actors([actor_factory.create_single_actor(np.random.default_rng(0), scene, 25, "walking")], 110)
    assert (compute_difference(before, scene.render(0)) > 15).sum() > 300
    assert not scene.render(0).truth.any()


@pytest.mark.parametrize("condition", ["sway", "shake", "light", "rain", "noise"])
def test_each_condition_changes_a_still_scene_and_is_not_labelled(condition):
    still, changing = create_test_scene("park"), create_test_scene("park", **{condition: 1})
    assert not compute_difference(still.render(0), still.render(150)).any()
    assert (compute_difference(changing.render(0), changing.render(150)) > 0).mean() > 0.05
    assert not changing.render(150).truth.any()


def test_noise_has_the_deviation_asked_for():
    difference = (
        create_test_scene("room", noise=5).render(3).picture.astype(float) - create_test_scene("room").render(3).picture
    )
    assert difference.std() == pytest.approx(5, rel=0.06)


def test_video_compression_holds_quiet_frames_and_jumps_at_keyframes():
    scene = create_test_scene("park", frames=40, noise=1)
    scene.codec = Codec(np.random.default_rng(0), 12, interval=10)
    rendered_frames = list(scene)
    jumps = [
        time
        for time in range(1, 40)
        if (compute_difference(rendered_frames[time - 1], rendered_frames[time]) > 0).mean() > 0.3
    ]
    assert jumps == [time for time in range(1, 40) if scene.codec.get_keyframe_index(time) == time]


def test_photographs_join_the_textures():
    photographs = [
        np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8) for shape in [(40, 60), (9, 9, 3)]
    ]
    textures = Textures(photographs, patterns=0, crops=4)
    assert len(textures.tiles) == len(Textures(patterns=0).tiles) + 4
    assert textures.tiles[-2:].std() == pytest.approx(40, rel=0.1)
    assert create_clutter_background(np.random.default_rng(0), 64, 48, textures).packed.std() > 0


def test_a_shadow_lies_on_the_ground_or_stands_on_a_wall():
    scene, rows = create_test_scene("park"), []
    scene.actors = [actor_factory.create_single_actor(np.random.default_rng(0), scene, 25, "walking")]
    for upright in 0, 1:
        scene.shadow_model = ShadowModel(np.full(3, 0.4, np.float32), lateral_m=1.5, distance_m=0, upright=upright)
        rows.append(np.ptp(np.nonzero(scene.render(110).truth == 50)[0]))
    assert rows[0] < 20 < 55 < rows[1]
