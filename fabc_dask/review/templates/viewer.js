// Look and decide: one photograph with its layers and numbers. The next is fetched ahead.
const PAINTED_LAYERS = ["vessels", "artery", "vein"], AHEAD_SECONDS = 60;
let stage, shown = null, wanted = null, ahead = null, saving = Promise.resolve(), isBare = false;
const trail = [];  // The way back, since a decision may take a photograph out of the filter.

const paintedLayers = () => readState().layers.filter(layer => PAINTED_LAYERS.includes(layer));
const requestLayer = source => requestImage("layer", {source, layers: paintedLayers()});
const viewKey = source => JSON.stringify([source, readState().query]);

async function fetchPhotograph(source) {
  const layers = String(paintedLayers());
  const images = Promise.all([requestImage("picture", {source}), requestLayer(source)]).catch(error => error);
  const photograph = await request("photograph", {source, query: readState().query}), pixels = await images;
  const [picture, layer] = pixels instanceof Error ? [] : pixels;
  return {...photograph, picture, layer, layers, problem: photograph.problem || (picture ? "" : pixels.message)};
}

async function showViewer({photograph: source}) {
  const key = viewKey(source);
  if (wanted?.key === key) return drawLayers();
  const mine = wanted = {key}, isAhead = ahead?.key === key && performance.now() - ahead.time < 1000 * AHEAD_SECONDS;
  const coming = isAhead ? ahead.photograph : saving.then(() => fetchPhotograph(source));
  ahead = shown = null;
  byId("viewer").ariaBusy = true;
  byId("stage").classList.add("loading");
  const photograph = await coming.catch(error => ({source, problem: error.message, marks: {}, cells: [], around: {}}));
  if (wanted !== mine) return;
  shown = photograph;
  if (trail.at(-2) === source) trail.pop();
  else if (trail.at(-1) !== source) trail.push(source);
  byId("note").value = shown.marks.decision_note ?? "";
  byId("picture").replaceWith(Object.assign(shown.picture ?? new Image(), {id: "picture"}));
  stage.box = shown.box ?? stage.box;
  stage.fit();
  choose(null);
  drawPhotograph();
  byId("stage").classList.remove("loading");
  byId("viewer").ariaBusy = false;
  const {next} = shown.around;
  if (next) (ahead = {key: viewKey(next), time: performance.now(), photograph: fetchPhotograph(next)}).photograph.catch(() => ahead = null);
  // A photograph that was fetched ahead has the place and the neighbours that it had before the last decision.
  if (isAhead) saving.then(() => request("place", {source, query: readState().query})).then(around => {
    photograph.around = around;
    if (shown === photograph) drawPlace();
  }, complain);
  await ahead?.photograph.catch(() => {});
  if (shown === photograph) await fetchVessels();
}

function leaveViewer() {
  wanted = shown = ahead = null;
  trail.length = 0;
  byId("last").textContent = "";
}

// The segments take a measurement, so they come after the pixels.
function fetchVessels() {
  const photograph = shown;
  if (photograph.problem || photograph.locked) return;
  return photograph.fetching ??= request("vessels", {source: photograph.source}).then(({segments, revision}) => {
    if (revision === photograph.revisions.correction) photograph.segments = segments;
    if (shown === photograph) drawLayers();
  });
}

function drawPlace() {
  const {number, matching, next} = shown.around;
  byId("place").textContent = matching === undefined ? "" : number ? `${figure(number)} of ${figure(matching)}` : `${figure(matching)} in the filter`;
  byId("previous").ariaDisabled = !previousSource();
  byId("next").ariaDisabled = !next;
}

const previousSource = () => trail.at(-2) ?? shown.around.previous;

function drawPhotograph() {
  const {source, marks, problem, revisions} = shown;
  byId("name").textContent = byId("name").title = source;
  byId("badges").replaceChildren(...badges(marks));
  drawPlace();
  say(byId("problem"), problem);
  say(byId("locked"), shown.locked);
  byId("saved").textContent = marks.reviewed_at ? `Saved ${new Date(marks.reviewed_at).toLocaleString("en-GB", {dateStyle: "medium", timeStyle: "short"})}` : "";
  for (const button of all("#decide button")) button.ariaDisabled = !revisions;
  byId("note").readOnly = !revisions;
  byId("accept").ariaPressed = marks.decision === "accepted";
  byId("reject").ariaPressed = marks.decision === "rejected";
  for (const button of all("#reasons button")) button.ariaPressed = button.value === marks.decision_reason;
  for (const button of all("#tools button, #not-in-view")) button.ariaDisabled = !canCorrect();
  byId("undo").ariaDisabled = !canCorrect() || !shown.can_undo;
  byId("automatic").ariaDisabled = Boolean(shown.locked) || !marks.corrected;
  byId("layer").replaceWith(Object.assign(shown.layer ?? new Image(), {id: "layer"}));
  drawNumbers();
  drawTool();
  drawLayers();
}

function drawNumbers() {
  const {columns} = readState();
  const line = (heading, [name, cell, automatic]) => make("tr", {}, make("th", {scope: "row", title: COLUMNS.get(name)?.meaning ?? ""}, heading),
    make("td", {}, ...cellText(name, cell) === cellText(name, automatic) ? [] : [make("del", {title: "Automatic"}, cellText(name, automatic) || "–")], cellText(name, cell) || "–"));
  const named = [...new Set([...columns, ...TABLE.remarks])].flatMap(name => shown.cells.filter(cell => cell[0] === name));
  const main = named.filter(([, cell, automatic]) => !isEmpty(cell) || !isEmpty(automatic));
  byId("main-numbers").replaceChildren(...main.map(cell => line(COLUMNS.get(cell[0]).title, cell)));
  byId("all-numbers").replaceChildren(...shown.cells.map(cell => line(cell[0], cell)));
}

async function drawLayers() {
  const photograph = shown, {layers} = readState(), isOn = layer => !isBare && layers.includes(layer);
  for (const button of all("[data-layer]")) button.ariaPressed = layers.includes(button.dataset.layer);
  byId("bare").ariaPressed = byId("layer").hidden = isBare;
  if (!photograph) return;
  const {disc, outline, fovea, segments = []} = photograph, arm = stage.box[2] / 90;
  const edges = chosen => segments.filter(each => each.zone_b === chosen).map(each => each.edges).join("");
  setPath("outline", (isOn("disc") || tool === "disc") && disc && `${linePath(outline)}z`);
  setPath("zones", isOn("zones") && disc && TABLE.zone_radii.map(radii => circlePath(disc, radii * disc[2] / 2)).join(""));
  setPath("fovea", (isOn("fovea") || tool === "fovea") && fovea && `M${fovea}m${-arm} 0h${2 * arm}m${-arm} ${-arm}v${2 * arm}`);
  setPath("edges", isOn("edges") && edges(false));
  setPath("chosen-edges", isOn("edges") && edges(true));
  if (isOn("edges") && !photograph.segments) fetchVessels()?.catch(complain);
  if (photograph.layer && photograph.layers !== String(paintedLayers())) await refreshLayer(photograph).catch(complain);
}

async function refreshLayer(photograph) {
  photograph.layers = String(paintedLayers());
  const coming = photograph.comingLayer = requestLayer(photograph.source), layer = await coming;
  if (photograph.comingLayer !== coming) return;
  photograph.layer = layer;
  if (shown === photograph) byId("layer").replaceWith(Object.assign(layer, {id: "layer", hidden: isBare}));
}

// Saves go one at a time, each from the revision that the one before it gave. It resolves to whether this one was saved.
function save(route, change) {
  const photograph = shown, {source} = photograph;
  return saving = saving.then(async () => {
    if (shown === photograph) byId("saved").textContent = "Saving…";
    try {
      const answer = await request(route, {source, digest: photograph.marks.digest, revisions: photograph.revisions, ...change(photograph)}, {method: "POST", keepalive: route === "decide"});
      const isRedrawn = answer.revisions.correction !== photograph.revisions.correction;
      Object.assign(photograph, isRedrawn && {segments: undefined, fetching: undefined}, answer);
      say(byId("trouble"), "", byId("trouble").firstChild);
      if (shown === photograph) drawNumbers();
      if (isRedrawn) await refreshLayer(photograph).catch(complain);
      if (shown === photograph) drawPhotograph();
      return true;
    } catch (error) {
      complain(new Error(`Not saved, for ${source}: ${error.message}`));
      // The page shows what the folder now holds, which another tab may have changed.
      Object.assign(photograph, {segments: undefined, fetching: undefined}, await fetchPhotograph(source).catch(() => ({})), {around: photograph.around});
      if (shown === photograph) {
        byId("picture").replaceWith(Object.assign(photograph.picture ?? new Image(), {id: "picture"}));
        drawPhotograph();
      }
      return false;
    }
  });
}

async function decide(decision, reason = "") {
  const photograph = shown, note = byId("note").value;
  if (!photograph?.revisions || photograph.isDeciding) return;
  photograph.isDeciding = true;
  const isSaved = await save("decide", () => ({decision, reason, note}));
  photograph.isDeciding = false;
  if (isSaved) byId("last").textContent = decision && `${photograph.source.split("/").at(-1)} was ${decision}`;
  if (isSaved && decision && shown === photograph) step(photograph.around.next ?? "");
}

const step = source => go({photograph: source}, source ? "replaceState" : "pushState");

function wireViewer() {
  onPress("back", () => step(""));
  onPress("previous", () => shown && step(previousSource()));
  onPress("next", () => shown && step(shown.around.next));
  onPress("accept", () => decide("accepted"));
  onPress("reject", () => decide("rejected"));
  onPress("undecide", () => decide(""));
  for (const button of all("#reasons button")) button.onclick = () => decide("rejected", button.value);
  byId("note").onchange = ({target: {value: note}}) => shown?.revisions && save("decide", ({marks}) => ({decision: marks.decision, reason: marks.decision_reason, note}));
  onPress("zoom-in", () => stage.zoom(1.6));
  onPress("zoom-out", () => stage.zoom(1 / 1.6));
  onPress("fit", () => stage.fit());
  onPress("bare", () => drawLayers(isBare = !isBare));
  for (const button of all("[data-layer]")) button.onclick = () => {
    const {layers} = readState(), {layer} = button.dataset;
    isBare = false;
    go({layers: JSON.stringify(layers.includes(layer) ? layers.filter(each => each !== layer) : [...layers, layer])}, "replaceState");
  };
}
