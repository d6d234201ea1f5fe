// The enlarged live image of one camera, on which zones and lines are drawn. Each change is saved at once.
const zoneDialog = findElement("#zones"), zoneImage = findElement("img", zoneDialog);
let editedCamera, editedSize, savedGeometry, isLoadingShapes = false;

const zoneEditor = createShapeEditor(findElement(".shape-editor", zoneDialog), {
  onChange: (shapes) => isLoadingShapes || requestGeometry("PUT", convertToGeometry(shapes)),
});

function convertToGeometry(shapes) {
  const selectShapes = (kind) => shapes.filter((shape) => shape.kind === kind).map(({ kind, ...fields }) => fields);
  const lines = selectShapes("lines").map(({ name, points: [start, end] }) => ({ name, start, end }));
  return { zones: selectShapes("zones"), exclude: selectShapes("exclude"), lines, size: editedSize };
}

function renderGeometry(geometry) {
  editedSize = geometry.size ?? [editedCamera.width, editedCamera.height];
  zoneEditor.setSize(...editedSize);
  isLoadingShapes = true;
  zoneEditor.setShapes([
    ...["zones", "exclude"].flatMap((kind) => geometry[kind].map((zone) => ({ kind, ...zone }))),
    ...geometry.lines.map(({ name, start, end }) => ({ kind: "lines", name, points: [start, end] })),
  ]);
  isLoadingShapes = false;
}

async function requestGeometry(method, body) {
  const status = findElement("[role=status]", zoneDialog);
  try {
    savedGeometry = await requestApi(`cameras/${editedCamera.id}/zones`, { method, body });
    const scope = savedGeometry.zones.length ? "Only motion in a zone counts." : "With no zone, motion anywhere counts.";
    Object.assign(status, { className: "small muted", textContent: `${method === "GET" ? "" : "Saved. "}${scope}` });
  } catch (error) {
    Object.assign(status, { className: "small bad", textContent: `${method === "GET" ? "" : "Not saved. "}${error.message}` });
  }
  if (savedGeometry) renderGeometry(savedGeometry);
}

async function openZoneEditor(camera) {
  if (!camera.frame_count) return;
  [editedCamera, savedGeometry] = [camera, null];
  findElement("h3", zoneDialog).textContent = camera.name;
  zoneImage.removeAttribute("src");
  refreshLiveImage(zoneImage, camera);
  await requestGeometry("GET");
  if (savedGeometry) zoneDialog.showModal();
}

findElement("[name=close]", zoneDialog).onclick = () => zoneDialog.close();
findElement("[name=restore]", zoneDialog).onclick = () => confirm("Discard the zones and lines that were drawn here?") && requestGeometry("DELETE");
