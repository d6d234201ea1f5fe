// The scene and heat map of one file, under the zone editor.
const sceneFiles = data.files.filter((file) => file.picture);
const sceneControls = findElement("#scene form").elements;
const shapeEditor = createShapeEditor(findElement(".shape-editor"), {
  shapes: ["zones", "exclude"].flatMap((kind) => data[kind].map((zone) => ({ kind, ...zone }))),
  tablePrefix: "scan.",
});

function showScene(file) {
  if (!sceneFiles.includes(file)) return;
  const [image, heatmap] = ["#scene-image", "#heatmap"].map((selector) => findElement(selector));
  sceneControls.scene.value = sceneFiles.indexOf(file);
  // The image has the display aspect ratio, which differs from that of the coordinates in anamorphic video.
  image.onload = () => { image.parentElement.style.aspectRatio = `${image.naturalWidth} / ${image.naturalHeight}`; };
  image.src = encodePath(file.picture);
  heatmap.src = encodePath(file.heat_map ?? file.picture);
  heatmap.hidden = !(file.heat_map && sceneControls.heatmap.checked);
  const analysedSize = file.analysed_size ? `, analysed at ${file.analysed_size.join("×")}` : "";
  findElement("#scene-note").textContent = `${file.width}×${file.height}${analysedSize}. ${file.heat_map ? "" : "No motion was found."}`;
  shapeEditor.setSize(file.width, file.height);
}

sceneControls.scene.onchange = sceneControls.heatmap.onchange = () => showScene(sceneFiles[sceneControls.scene.value]);
sceneFiles.forEach((file, index) => sceneControls.scene.append(createElement("option", { value: index }, file.name)));
if (sceneFiles.length) showScene(sceneFiles.find((file) => file.heat_map) ?? sceneFiles[0]);
else findElement("#scene").remove();
