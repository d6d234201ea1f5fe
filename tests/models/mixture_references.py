"""The four mixtures for one pixel, slowly and as their papers put them. Nothing here comes from the product."""

from dataclasses import dataclass

import numpy as np


def create_multimodal_clip(count=150, height=3, width=7, channels=3, seed=0):
    """Pixels that jump among eight colours, with noise and shadows, so that every rule of a mixture comes into play."""
    random = np.random.default_rng(seed)
    area = height * width
    palette = random.uniform(10, 245, (8, area, channels))
    odds, noise = np.array([8, 5, 3, 1, 1, 1, 1, 1]) / 21, random.uniform(0.5, 14, (area, 1))
    shown, frames = np.zeros(area, int), []
    for _ in range(count):
        shown = np.where(random.random(area) < 0.25, random.choice(8, area, p=odds), shown)
        light = np.where(random.random((area, 1)) < 0.08, random.uniform(0.55, 0.9, (area, 1)), 1)
        frames.append(palette[shown, np.arange(area)] * light + noise * random.normal(size=(area, channels)))
    shape = (count, height, width, 3) if channels == 3 else (count, height, width)
    return np.clip(np.rint(frames), 0, 255).astype(np.uint8).reshape(shape)


@dataclass(eq=False)
class Mode:
    weight: float
    mean: np.ndarray
    variance: float
    matches: float = 1
    covariance: np.ndarray | None = None

    @property
    def fitness(self):
        return self.weight / np.sqrt(self.variance)


class Classic:
    covariance, full = "isotropic", False

    def __init__(self, **parameters):
        self.__dict__.update(parameters)
        self.live, self.frames, self.probability = [], 0, 0

    def get_covariance(self, mode):
        identity = np.eye(len(mode.mean))
        return mode.covariance + self.min_deviation**2 * identity if self.full else mode.variance * identity

    def compute_distance(self, mode, x):
        return (x - mode.mean) @ np.linalg.solve(self.get_covariance(mode), x - mode.mean)

    def compute_density(self, mode, x):
        return np.exp(-self.compute_distance(mode, x) / 2) / np.sqrt(
            np.linalg.det(2 * np.pi * self.get_covariance(mode))
        )

    def is_match(self, mode, x):
        return self.compute_distance(mode, x) < self.deviations**2 * len(x)

    def update_mode(self, mode, x, rate):
        offset = x - mode.mean
        mode.mean = mode.mean + rate * offset
        if self.full:
            mode.covariance = mode.covariance + rate * (np.outer(offset, offset) - mode.covariance)
            mode.variance = np.trace(self.get_covariance(mode)) / len(x)
        else:
            mode.variance = max(mode.variance + rate * (np.mean(offset**2) - mode.variance), self.min_deviation**2)

    def add_mode(self, x, weight, weakest):
        if len(self.live) == self.modes:
            self.live.remove(min(reversed(self.live), key=weakest))
        mode = Mode(weight, x, self.initial_deviation**2, covariance=self.initial_deviation**2 * np.eye(len(x)))
        mode.variance = np.trace(self.get_covariance(mode)) / len(x)
        self.live.append(mode)
        total = sum(mode.weight for mode in self.live)
        for mode in self.live:
            mode.weight /= total

    def classify_pixel(self, x, is_background, background_modes):
        if is_background or not self.live:
            return 0
        for mode in background_modes if self.shadows or (self.shadows is None and len(x) == 3) else []:
            ratio = x @ mode.mean / max(mode.mean @ mode.mean, 1e-30)
            error = np.sum((x - ratio * mode.mean) ** 2)
            if self.darkest_shadow < ratio < 1 and error < self.deviations**2 * len(x) * mode.variance:
                return 127
        return 255


class StaufferGrimson(Classic):
    def get_weight_rate(self):
        return self.rate

    def get_mode_rate(self, mode, x):
        factor = {"constant": 1, "weighted": 1 / mode.weight, "density": self.compute_density(mode, x)}[self.mode_rate]
        return min(1, self.rate * factor)

    def apply(self, x):
        self.frames, self.full = self.frames + 1, self.covariance == "full" and len(x) == 3
        self.live.sort(key=lambda mode: -mode.fitness)
        if self.decision == "weight":
            background = [mode for mode in self.live if mode.weight >= self.min_weight]
        else:
            ahead = np.cumsum([0] + [mode.weight for mode in self.live])
            background = [mode for mode, sum_ in zip(self.live, ahead, strict=False) if sum_ <= self.background_share]
        match = next((mode for mode in self.live if self.is_match(mode, x)), None)
        label, rate = self.classify_pixel(x, match in background, background), self.get_weight_rate()
        for mode in self.live:
            mode.weight += rate * ((mode is match) - mode.weight)
        if match:
            self.update_mode(match, x, self.get_mode_rate(match, x))
        else:
            self.add_mode(x, rate, lambda mode: mode.weight if self.decision == "weight" else mode.fitness)
        return label


class KaewTraKulPong(StaufferGrimson):
    def get_weight_rate(self):
        return 1 / min(self.frames, self.history)

    def get_mode_rate(self, mode, x):
        mode.matches += 1
        return 1 / mode.matches if self.frames <= self.history else min(1, 1 / (self.history * mode.weight))


class Lee(Classic):
    def apply(self, x):
        self.frames += 1
        densities = np.array([mode.weight * self.compute_density(mode, x) for mode in self.live])
        posteriors = np.array([1 / (1 + np.exp(self.offset - self.slope * mode.fitness)) for mode in self.live])
        responsibilities = densities * [self.is_match(mode, x) for mode in self.live]
        probability = 1 - densities @ posteriors / densities.sum() if responsibilities.any() else float(bool(self.live))
        label = self.classify_pixel(
            x, probability <= 0.5, [mode for mode, odds in zip(self.live, posteriors, strict=True) if odds >= 0.5]
        )
        self.probability = 0 if label == 127 else probability
        if responsibilities.any():
            responsibilities = (
                responsibilities / responsibilities.sum()
                if self.partition == "soft"
                else np.eye(len(responsibilities))[responsibilities.argmax()]
            )
        rate = max(self.rate, 1 / self.frames) if self.warm_start else self.rate
        for mode, responsibility in zip(self.live, responsibilities, strict=True):
            mode.weight += rate * (responsibility - mode.weight)
            mode.matches += responsibility
            self.update_mode(mode, x, responsibility * ((1 - self.rate) / mode.matches + self.rate))
        if not responsibilities.any():
            self.add_mode(x, rate, lambda mode: mode.weight)
        return label


class Mog2:
    """In float32 throughout, as OpenCV is."""

    def __init__(self, **parameters):
        self.__dict__.update({k: np.float32(v) if isinstance(v, float) else v for k, v in parameters.items()})
        self.fixed_rate, self.live, self.frames = parameters["rate"], [], 0

    def promote_mode(self, position, weight):
        while position and weight >= self.live[position - 1].weight:
            position -= 1
            self.live[position], self.live[position + 1] = self.live[position + 1], self.live[position]

    def apply(self, x):
        self.frames += 1
        exact = self.fixed_rate if self.fixed_rate and self.frames > 1 else 1 / min(2 * self.frames, self.history)
        x, rate, prune = x.astype(np.float32), np.float32(exact), np.float32(exact * float(self.pruning))
        background, is_matched, total, position = not self.live, False, np.float32(0), 0
        while position < len(self.live):
            mode = self.live[position]
            mode.weight = (1 - rate) * mode.weight - prune
            distance = sum((mode.mean - x) ** 2)
            if not is_matched:
                background |= total < self.background_share and distance < self.threshold * mode.variance
                if is_matched := distance < self.match_threshold * mode.variance:
                    mode.weight += rate
                    mode.mean = mode.mean - rate / mode.weight * (mode.mean - x)
                    mode.variance += rate / mode.weight * (distance - mode.variance)
                    mode.variance = min(max(mode.variance, self.min_variance), self.max_variance)
                    self.promote_mode(position, mode.weight)
            if mode.weight < prune:
                mode.weight = np.float32(0)
                self.live.pop()
            total, position = total + mode.weight, position + 1
        for mode in self.live:
            mode.weight *= 1 / total if total > 2**-23 else 0
        if not is_matched:
            self.live = self.live[: self.modes - 1]
            for mode in self.live:
                mode.weight *= 1 - rate
            self.live.append(Mode(rate if self.live else np.float32(1), x, self.initial_variance))
            self.promote_mode(len(self.live) - 1, rate)
        return 0 if background else 127 if self.shadows and self.is_shadow(x) else 255

    def is_shadow(self, x):
        total = 0
        for mode in self.live:
            along, norm = sum(x * mode.mean), sum(mode.mean**2)
            if norm == 0 or total > self.background_share:
                break
            ratio, bound = along / norm, self.threshold * mode.variance
            error = sum((ratio * mode.mean - x) ** 2)
            close = error < bound * ratio * ratio if self.shadow_test == "zivkovic" else error < bound and ratio < 1
            if self.darkest_shadow * norm <= along <= norm and close:
                return True
            total += mode.weight
        return False


REFERENCES = {"stauffer-grimson": StaufferGrimson, "kaewtrakulpong": KaewTraKulPong, "lee": Lee, "mog2": Mog2}
