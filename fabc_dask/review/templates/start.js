// All that is shown follows from the address.
const PAN = 120;

function show() {
  byId("note").blur();  // A note that is being typed is saved.
  const state = readState(), isViewing = Boolean(state.photograph), last = shown?.source;
  const hasSwitched = (isViewing ? byId("viewer") : byId("browse")).hidden;
  browsing.abort();
  browsing = new AbortController();
  byId("viewer").hidden = !isViewing;
  byId("browse").hidden = isViewing;
  if (isViewing) {
    if (hasSwitched) byId("name").focus();
    return showViewer(state).catch(complain);
  }
  leaveViewer();
  if (!hasSwitched) say(byId("trouble"), "", byId("trouble").firstChild);
  saving.then(() => showBrowser(readState())).then(() => {
    if (last) (all("#browse a").find(link => link.dataset.focus === JSON.stringify([last]) && link.checkVisibility()) ?? byId("begin")).focus();
  }, complain);
}

function onKey(event) {
  const key = event.key.toLowerCase(), isTyping = event.target === byId("note");
  if (isTyping && (key === "enter" || key === "escape")) return byId("name").focus();
  if (isTyping || byId("viewer").hidden || event.altKey || (event.ctrlKey || event.metaKey) && key !== "z") return;
  if (event.target === byId("size") && key.startsWith("arrow")) return;
  const resize = step => drawTool(byId("size").value = Number(byId("size").value) + step);
  const actions = {
    escape: () => chosen && shown ? choose(null) : byId("back").click(),
    arrowleft: () => event.shiftKey ? stage.pan(-PAN, 0) : byId("previous").click(),
    arrowright: () => event.shiftKey ? stage.pan(PAN, 0) : byId("next").click(),
    ...event.shiftKey && {arrowup: () => stage.pan(0, -PAN), arrowdown: () => stage.pan(0, PAN)},
    n: () => byId("note").focus(),
    ",": () => canCorrect() && chooseNext(-1).catch(complain),
    ".": () => canCorrect() && chooseNext(1).catch(complain),
    "[": () => resize(-1),
    "]": () => resize(1),
  };
  const button = all("[data-key]").find(each => each.dataset.key.split(" ").includes(key) && each.checkVisibility());
  if (!actions[key] && !button) return;
  event.preventDefault();
  // A key that is held down must not decide on photographs that nobody has seen.
  actions[key] ? actions[key]() : event.repeat || button.click();
}

wireBrowser();
wireViewer();
wireTools();
byId("trouble").lastChild.onclick = () => byId("trouble").hidden = true;
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
addEventListener("beforeunload", () => byId("note").blur());
show();
