// A bar of `duration` seconds. `layers` maps a CSS class to [start, end] ranges, and `marks` are [start, end, item].
// A click calls onSelect with the item of the nearest mark.
function createTimeline(duration, layers, marks, formatTick, onSelect) {
  const toX = (time) => (1000 * time / duration).toFixed(2);
  const paths = Object.entries({ ...layers, motion: marks }).map(([name, ranges]) => createElement("path", {
    class: name, d: ranges.map(([start, end]) => `M${toX(start)} 0H${toX(end)}V1H${toX(start)}Z`).join(""),
  }));
  const bar = createElement("svg", { class: "timeline", viewBox: "0 0 1000 1", preserveAspectRatio: "none" }, ...paths);
  bar.onclick = (click) => {
    const bounds = bar.getBoundingClientRect(), time = duration * (click.clientX - bounds.left) / bounds.width;
    const getDistance = ([start, end]) => Math.max(start - time, time - end, 0);
    if (marks.length) onSelect(marks.reduce((nearest, mark) => getDistance(mark) < getDistance(nearest) ? mark : nearest)[2]);
  };
  const ticks = [0, 1, 2, 3, 4].map((index) => createElement("span", {}, formatTick(duration * index / 4)));
  return createElement("div", {}, bar, createElement("div", { class: "ticks" }, ...ticks));
}
