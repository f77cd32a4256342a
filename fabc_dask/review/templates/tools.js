// Correct: choosing a vessel, the brush, and the disc and the fovea.
const REACH = 14;  // How many screen pixels a click may miss by.
let tool = "select", paint = "artery", chosen = null;

const brushWidth = () => Number(byId("size").value) * Math.max(1, Math.round(stage.box[2] / 1000));
const swapped = ({type}) => type === "artery" ? "vein" : "artery";
const canCorrect = () => shown && !shown.problem && !shown.locked;

function drawTool() {
  if (shown && !canCorrect()) tool = "select";
  byId("stage").dataset.tool = tool;
  for (const button of all("#tools button")) button.ariaPressed = button.dataset.tool === tool;
  for (const button of all("[data-paint]")) button.ariaPressed = button.dataset.paint === paint;
  for (const part of all("[data-for]")) part.hidden = !canCorrect() || !part.dataset.for.split(" ").includes(tool);
  byId("size").nextElementSibling.textContent = `${brushWidth()} px`;
}

function branchOf(number) {
  const branch = new Set([number]);
  for (const each of branch) shown.segments.forEach(({parent}, child) => parent === each && branch.add(child));
  return [...branch];
}

function choose(number, point) {
  const segment = shown.segments?.[number];
  chosen = segment ? {number, point, revision: shown.revisions.correction} : null;
  byId("vessel").hidden = !segment;
  byId("vessel-hint").hidden = Boolean(segment);
  for (const id of ["segment-rim", "segment"]) setPath(id, segment && linePath(segment.line));
  setPath("branch", segment && branchOf(number).map(each => linePath(shown.segments[each].line)).join(""));
  if (!segment) return;
  byId("segment").style.stroke = `var(--${segment.type || "vessels"})`;
  byId("swap").firstElementChild.textContent = swapped(segment);
  byId("vessel").firstElementChild.replaceChildren(...segment.cells.flatMap(([name, cell]) => [make("dt", {}, name), make("dd", {}, cellText(null, cell) || "–")]));
}

async function chooseNear(point, reach = REACH / stage.scale) {
  const photograph = shown;
  await fetchVessels();
  if (shown !== photograph) return;
  let nearest = {number: null, point, gap: reach};
  shown.segments?.forEach(({line, width}, number) => {
    for (const each of line) {
      const gap = distance(each, point) - width / 2;
      if (gap < nearest.gap) nearest = {number, point: each, gap};
    }
  });
  choose(nearest.number, nearest.point);
}

async function chooseNext(step) {
  await fetchVessels();
  const count = shown?.segments?.length;
  if (!count) return;
  const number = ((chosen?.number ?? -1) + step + count) % count, {line} = shown.segments[number], middle = line[line.length >> 1];
  choose(number, middle);
  if (middle) stage.bringIntoView(middle);
}

// Segments are numbered anew after each correction, so the choice is made again by its place.
async function correct(edit) {
  const photograph = shown, point = chosen?.point;
  if (!canCorrect()) return;
  byId("viewer").ariaBusy = true;
  const saved = save("correct", () => ({edit}));
  await saved;
  if (saving === saved) setPath("stroke", "");
  if (shown !== photograph) return;
  point && tool === "select" ? await chooseNear(point, 0).catch(complain) : choose(null);
  if (saving === saved) byId("viewer").ariaBusy = false;
}

function correctChosen(mark, isWholeBranch) {
  if (!chosen || !shown) return;
  correct({action: "segments", segments: isWholeBranch ? branchOf(chosen.number) : [chosen.number], revision: chosen.revision, mark: mark ?? swapped(shown.segments[chosen.number])});
}

function beginStroke(start) {
  const points = [start], width = brushWidth(), mark = tool === "erase" ? "erased" : paint;
  const draw = () => setPath("stroke", linePath(points));
  Object.assign(byId("stroke").style, {strokeWidth: width, stroke: tool === "erase" ? "#000" : `var(--${paint})`});
  draw();
  return {move: point => draw(points.push(point)), end: () => correct({action: "stroke", points, width, mark}), cancel: () => setPath("stroke", "")};
}

function beginDisc(start) {
  const [x, y, diameter] = shown.disc ?? [], gap = distance(start, [x, y]) - diameter / 2, reach = Math.min(REACH / stage.scale, diameter / 5);
  if (!(gap < reach)) return null;
  const disc = point => gap > -reach ? [x, y, Math.max(4, 2 * distance(point, [x, y]))] : [x + point[0] - start[0], y + point[1] - start[1], diameter];
  return {
    move: point => setPath("outline", circlePath(disc(point), disc(point)[2] / 2)),
    end: point => distance(point, start) ? correct({action: "disc", disc: disc(point)}) : drawLayers(),
    cancel: drawLayers,
  };
}

function wireTools() {
  const isBrush = () => tool === "paint" || tool === "erase";
  stage = new Stage(byId("stage"), {
    begin: point => !canCorrect() ? null : isBrush() ? beginStroke(point) : tool === "disc" ? beginDisc(point) : null,
    click(point) {
      if (!canCorrect()) return;
      if (tool === "select") chooseNear(point).catch(complain);
      if (tool === "disc") correct({action: "disc", disc: [...point, shown.disc?.[2] ?? stage.box[2] / 7]});
      if (tool === "fovea") correct({action: "fovea", fovea: point});
    },
    hover: point => setAttributes(byId("brush"), point && isBrush() ? {cx: point[0], cy: point[1], r: brushWidth() / 2} : {r: 0}),
  });
  for (const button of all("#tools button")) button.onclick = () => {
    if (!canCorrect()) return;
    tool = button.dataset.tool;
    choose(null);
    drawTool();
    drawLayers();
  };
  for (const button of all("[data-paint]")) button.onclick = () => drawTool(paint = button.dataset.paint);
  byId("size").value = 5;
  byId("size").oninput = drawTool;
  onPress("swap", () => correctChosen(null, false));
  onPress("swap-branch", () => correctChosen(null, true));
  onPress("leave-out", () => correctChosen("left_out", false));
  onPress("delete", () => correctChosen("erased", false));
  onPress("not-in-view", () => correct({action: tool, [tool]: null}));
  onPress("undo", () => correct({action: "undo"}));
  // It is also the way out of a correction whose file is damaged, which keeps the photograph from being shown.
  const reopen = isSaved => isSaved && show(wanted = null);
  onPress("automatic", () => shown?.problem ? save("correct", () => ({edit: {action: "automatic"}})).then(reopen) : correct({action: "automatic"}));
}
