// An editor that turns zones, lines and calibration points drawn on an image into TOML settings.
// A shape is {kind: "zones" | "exclude", name, polygon | circle | file, min_area}, {kind: "lines", name, points}
// or {kind: "calibration", points, size}. Coordinates are source pixels.
const SHAPE_TOOLS = {
  zone: { title: "Zone", kind: "zones", hint: "Click its corners. Two corners make a rectangle." },
  circle: { title: "Circular zone", kind: "zones", pointCount: 2, hint: "Click its centre, then a point on its edge." },
  exclusion: { title: "Exclusion", kind: "exclude", hint: "Click the corners of a region to ignore. Two corners make a rectangle." },
  line: { title: "Counting line", kind: "lines", pointCount: 2, hint: "Click its two ends." },
  length: { title: "Calibration: known length", kind: "calibration", pointCount: 2, hint: "Click the two ends of a known length. The camera must face the plane of motion." },
  ground: { title: "Calibration: ground rectangle", kind: "calibration", pointCount: 4, hint: "Click the four corners of a large rectangle on the ground, in order around it." },
};

// `tablePrefix`, such as "scan.", goes before each TOML key. Call setSize before use, and whenever the image changes.
function createShapeEditor(root, { shapes = [], tablePrefix = "", onChange = () => {} } = {}) {
  const form = root.querySelector("form"), fields = form.elements, drawing = root.querySelector(".drawing");
  const getTool = () => SHAPE_TOOLS[fields.tool.value];
  let width = 1, height = 1;

  function createSvgElement(tag, attributes, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  function getDraftPoints() {
    const numbers = (fields.points.value.match(/-?\d+(\.\d+)?/g) ?? []).map(Number);
    return Array.from({ length: numbers.length >> 1 }, (_, index) => numbers.slice(2 * index, 2 * index + 2));
  }

  function setDraftPoints(points) {
    fields.points.value = points.join(" ");
    renderEditor();
  }

  function createDraftShape() {
    const points = getDraftPoints(), { kind } = getTool(), [first, second = first] = points;
    if (kind === "lines" || kind === "calibration") return { kind, points };
    if (fields.tool.value !== "circle" || !first) return { kind, polygon: points };
    return { kind, circle: [...first, Math.round(Math.hypot(second[0] - first[0], second[1] - first[1]))] };
  }

  function renderLabel(text, [x, y]) {
    const size = 13 * width / (drawing.clientWidth || width), margin = Math.min(0.3 * size * (text.length + 1), width / 2);
    const position = { x: Math.min(Math.max(x, margin), width - margin), y: Math.max(y - size / 2, size) };
    return createSvgElement("text", { ...position, "font-size": size }, text);
  }

  function renderShape({ kind, name, size, circle, polygon, points = polygon }) {
    const group = createSvgElement("g", { class: kind });
    if (circle) {
      const [cx, cy, r] = circle;
      group.append(createSvgElement("circle", { cx, cy, r }), renderLabel(name ?? "", [cx, cy - r]));
    } else if (points?.length) {
      const [a, b = a] = points, isRectangle = polygon?.length === 2;
      group.append(createSvgElement("polygon", { points: (isRectangle ? [a, [b[0], a[1]], b, [a[0], b[1]]] : points).join(" ") }));
      group.append(renderLabel(name ?? size ?? "", [(a[0] + b[0]) / 2, isRectangle ? Math.min(a[1], b[1]) : (a[1] + b[1]) / 2]));
    }
    return group;
  }

  function renderDrawing() {
    const points = getDraftPoints(), draft = renderShape({ ...createDraftShape(), kind: "draft" });
    draft.append(createSvgElement("path", { class: "vertices", d: points.map((point) => `M${point}h0`).join("") }));
    draft.append(...points.map((point, index) => renderLabel(`${index + 1}`, point)));
    drawing.replaceChildren(...shapes.map(renderShape), draft);
  }

  function renderListItem(shape) {
    const title = shape.name ?? `Calibration: ${shape.size}`;
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Remove", ariaLabel: `Remove ${title}` });
    button.onclick = () => {
      updateShapes(shapes.filter((other) => other !== shape));
      fields.tool.focus({ preventScroll: true });
    };
    const item = Object.assign(document.createElement("li"), { className: shape.kind });
    item.append(Object.assign(document.createElement("span"), { className: "swatch" }), title, button);
    return item;
  }

  // JSON's strings and arrays are also valid TOML. Plain keys must come before the first table.
  function formatSettings() {
    const selectShapes = (...kinds) => shapes.filter((shape) => kinds.includes(shape.kind));
    const lines = selectShapes("lines").map(({ name, points }) => `${name}=${points.join(" ")}`);
    const blocks = lines.length ? [`${tablePrefix}lines = ${JSON.stringify(lines)}\n`] : [];
    for (const { points, size } of selectShapes("calibration")) {
      blocks.push(`${tablePrefix}calibration = ${JSON.stringify(`${points.join(" ")} = ${size}`)}\n`);
    }
    for (const { kind, name, polygon, circle, file, min_area } of selectShapes("zones", "exclude")) {
      const entries = Object.entries({ name, polygon, circle, file, min_area }).filter(([, value]) => value && value.length !== 0);
      blocks.push(`[[${tablePrefix}${kind}]]\n${entries.map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`).join("")}`);
    }
    return blocks.join("\n");
  }

  function renderEditor() {
    const { kind, pointCount, hint } = getTool(), points = getDraftPoints(), isCalibration = kind === "calibration";
    const visibility = { title: !isCalibration, area: kind === "zones", firstSide: isCalibration, secondSide: pointCount === 4, unit: isCalibration };
    for (const [name, isVisible] of Object.entries(visibility)) fields[name].disabled = fields[name].parentElement.hidden = !isVisible;
    fields.add.disabled = pointCount ? points.length !== pointCount : points.length < 2;
    fields.undo.disabled = !points.length;
    fields.settings.value = formatSettings();
    root.querySelector(".hint").textContent = hint;
    root.querySelector(".shape-list").replaceChildren(...shapes.map(renderListItem));
    Object.assign(root.querySelector(".save"), { hidden: !shapes.length, href: `data:application/toml,${encodeURIComponent(fields.settings.value.toWellFormed())}` });
    renderDrawing();
  }

  function updateShapes(newShapes) {
    shapes = newShapes;
    renderEditor();
    onChange(shapes);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const shape = createDraftShape();
    if (shape.kind === "calibration") {
      const sides = [fields.firstSide, fields.secondSide].filter((field) => !field.disabled);
      shape.size = `${sides.map((field) => field.valueAsNumber).join(" x ")} ${fields.unit.value}`;
    } else {
      const baseName = shape.name = fields.title.value.trim() || fields.tool.value;
      for (let number = 2; shapes.some((other) => other.name === shape.name); number++) shape.name = `${baseName} ${number}`;
      if (shape.kind === "zones" && fields.area.value) shape.min_area = fields.area.valueAsNumber;
    }
    fields.points.value = fields.title.value = fields.area.value = "";
    updateShapes([...shapes.filter((other) => other.kind !== "calibration" || shape.kind !== "calibration"), shape]);
  };

  drawing.onclick = (event) => {
    const bounds = drawing.getBoundingClientRect(), points = getDraftPoints();
    const toPixels = (fraction, size) => Math.round(Math.min(Math.max(fraction, 0), 1) * size);
    const point = [toPixels((event.clientX - bounds.left) / bounds.width, width), toPixels((event.clientY - bounds.top) / bounds.height, height)];
    if (`${point}` === `${points.at(-1)}`) return;
    setDraftPoints([...points.slice(0, (getTool().pointCount ?? Infinity) - 1), point]);  // an extra click moves the last point
  };
  fields.undo.onclick = () => setDraftPoints(getDraftPoints().slice(0, -1));
  fields.points.oninput = fields.tool.onchange = renderEditor;
  fields.tool.append(...root.dataset.tools.split(" ").map((key) => new Option(SHAPE_TOOLS[key].title, key)));
  new ResizeObserver(renderDrawing).observe(drawing);

  function setSize(newWidth, newHeight, pixelAspect = 1) {
    if (newWidth !== width || newHeight !== height) fields.points.value = "";
    [width, height] = [newWidth, newHeight];
    drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
    Object.assign(drawing.parentElement.style, { aspectRatio: `${width * pixelAspect} / ${height}`, maxWidth: `${85 * width * pixelAspect / height}vh` });
    renderEditor();
  }

  return { setSize, setShapes: updateShapes };
}
