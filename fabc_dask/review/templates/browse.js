// Find: the filter, with the counts, histograms, gallery and table that follow it.
const PAGE = 48, THUMBNAILS_AT_ONCE = 2;  // More would keep a question waiting behind them.
let browsing = new AbortController();
const thumbnails = new Map();

const filterBy = where => go({where: where.length ? JSON.stringify(where) : "", page: ""});
const emptyLabel = name => name === "decision" ? "(undecided)" : "(empty)";
const isCondition = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function toggleCondition(condition) {
  const {where} = readState().query, others = where.filter(each => !isCondition(each, condition));
  filterBy(others.length < where.length ? others : [...where, condition]);
}

function sortBy(name, descending) {
  go({sort: name, order: descending ? "descending" : "", page: ""});
}

async function showBrowser(state) {
  const {query} = state, {signal} = browsing;
  if (byId("search").value !== query.search) byId("search").value = query.search;
  byId("sort").value = query.sort;
  byId("order").textContent = query.descending ? "Descending" : "Ascending";
  for (const id of ["against", "drawn"]) byId(id).checked = Boolean(state[id]);
  for (const button of all("[data-view]")) button.ariaPressed = button.dataset.view === (state.view ?? "");
  for (const box of all("#chooser input")) box.checked = state.columns.includes(box.value);
  refill(byId("conditions"), query.where.map(condition =>
    focusable(make("button", {onclick: () => toggleCondition(condition)}, `${condition[0]} ${condition[1]} ${condition[2] || emptyLabel(condition[0])}`), condition)));

  const columns = [...new Set([...state.columns, query.sort, ...query.where.map(([name]) => name)])].filter(name => name !== "source");
  byId("browse").ariaBusy = true;
  const found = await request("find", {query, columns, start: state.page * PAGE, count: PAGE}, {signal});
  if (state.page && !found.rows.length) return go({page: Math.max(0, Math.ceil(found.matching / PAGE) - 1)}, "replaceState");
  const start = state.page * PAGE, end = start + found.rows.length, isTable = state.view === "table";
  byId("matches").textContent = `${found.matching < found.total ? `${figure(found.matching)} of ` : ""}${figure(found.total)} photograph${found.total === 1 ? "" : "s"}`;
  byId("shown").textContent = end ? `${figure(start + 1)} to ${figure(end)}` : "No photograph matches";
  byId("previous-page").ariaDisabled = !start;
  byId("next-page").ariaDisabled = end >= found.matching;
  byId("begin").ariaDisabled = !end;
  onPress("begin", () => go({photograph: found.rows[0].source}));
  refill(byId("counts"), found.spreads.filter(each => each.labels).map(each => counts(each, found, state)));
  refill(byId("histograms"), found.spreads.filter(each => each.chosen && each.chosen.count + each.rest.count).map(each => histogram(each, state.against)));
  byId("gallery").hidden = byId("drawn-switch").hidden = isTable;
  byId("rows").hidden = !isTable;
  isTable ? drawTable(found.rows, columns, query) : drawGallery(found, columns, state, signal);
  byId("browse").ariaBusy = false;
}

function counts({name, labels, others}, {matching}, {query, against}) {
  const buttons = labels.map(([label, count, rest]) => {
    const condition = [name, "=", label];
    const button = make("button", {onclick: () => toggleCondition(condition), ariaPressed: query.where.some(each => isCondition(each, condition)), title: label},
      make("span", {className: label ? "" : "quiet"}, label || emptyLabel(name)), make("b", {}, figure(count)), ...against ? [make("small", {title: "Among the rest"}, figure(rest))] : []);
    button.style.setProperty("--share", `${100 * count / (matching || 1)}%`);
    return focusable(button, condition);
  });
  const group = make("div", {}, make("h2", {}, name), ...buttons, ...others ? [make("p", {className: "quiet"}, `and ${figure(others)} with other values`)] : []);
  group.dataset.column = name;
  return group;
}

// Beside the rest, each side's bars are shares of its own count.
function histogram({name, chosen, rest}, against) {
  const element = byId("histogram").content.firstElementChild.cloneNode(true), {title, places, meaning} = COLUMNS.get(name);
  const others = against && rest.count ? rest.bars.map(bar => bar * (chosen.count || 1) / rest.count) : [];
  const tallest = Math.max(...chosen.bars, ...others) || 1, svg = element.querySelector("svg"), bins = chosen.bars.length;
  element.dataset.column = name;
  Object.assign(element.querySelector("b"), {textContent: title, title: meaning});
  svg.ariaLabel = `Histogram of ${title}`;
  drawHistogram(element, chosen, places, tallest);
  if (others.length) {
    svg.querySelector(".rest").setAttribute("d", `M0 100${others.map((bar, i) => `V${100 - 100 * bar / tallest}H${i + 1}`).join("")}V100`);
    element.querySelector("small.rest").textContent = `the rest: ${rounded(rest.median, places)}, n = ${figure(rest.count)}`;
  }
  const barAt = event => Math.max(0, Math.min(bins - 1, Math.floor((event.clientX - svg.getBoundingClientRect().x) / svg.clientWidth * bins)));
  const edge = bar => String(Number((chosen.low + (chosen.high - chosen.low) * bar / bins).toPrecision(5)));
  svg.onpointerdown = down => {
    const span = event => [Math.min(barAt(down), barAt(event)), Math.max(barAt(down), barAt(event)) + 1];
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = event => {
      const [from, to] = span(event);
      setAttributes(svg.querySelector("rect"), {x: from, width: to - from});
    };
    svg.onpointercancel = () => setAttributes(svg.querySelector("rect"), {width: 0});
    svg.onpointerup = event => {
      const [from, to] = span(event), kept = readState().query.where.filter(([column]) => column !== name);
      filterBy([...kept, ...from ? [[name, "≥", edge(from)]] : [], ...to < bins ? [[name, "<", edge(to)]] : []]);
    };
  };
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

const linkTo = (source, properties, ...children) => focusable(make("a", {href: addressWith({photograph: source}), ...properties}, ...children), source);

function drawTable(rows, columns, query) {
  const kind = name => COLUMNS.get(name).numeric ? "number" : "";
  refill(byId("rows").tHead.rows[0], ["source", ...columns].map(name => {
    const button = make("button", {onclick: () => sortBy(name, name === query.sort && !query.descending), title: COLUMNS.get(name).meaning}, name);
    return make("th", {scope: "col", className: kind(name), ariaSort: name !== query.sort ? null : query.descending ? "descending" : "ascending"}, focusable(button, name));
  }));
  refill(byId("rows").tBodies[0], rows.map(({source, cells, marks}) => make("tr", {},
    make("td", {}, linkTo(source, {}, source), ...badges(marks).flatMap(badge => [" ", badge])),
    ...columns.map((name, i) => make("td", {className: kind(name)}, cellText(name, cells[i]))))));
}

function drawGallery({rows, opened}, columns, {query, drawn}, signal) {
  const waiting = [];
  let running = 0;
  async function fetchWaiting() {
    if (running >= THUMBNAILS_AT_ONCE) return;
    for (running++; waiting.length && !signal.aborted;) await waiting.shift()();
    running--;
  }
  const loads = new Map(), watcher = new IntersectionObserver(entries => {
    for (const {target} of entries.filter(entry => entry.isIntersecting)) {
      watcher.unobserve(target);
      waiting.push(loads.get(target));
      fetchWaiting();
    }
  });
  signal.addEventListener("abort", () => watcher.disconnect());
  if (thumbnails.size > 20 * PAGE) thumbnails.clear();
  refill(byId("gallery"), rows.map(({source, cells, marks}) => {
    const key = JSON.stringify([source, opened, drawn && [marks.reviewed_at]]), picture = make("div", {className: "picture"}, thumbnails.get(key) ?? marks.error);
    if (!marks.error && !thumbnails.has(key)) {
      loads.set(picture, () => requestImage("thumbnail", {source, drawn: Boolean(drawn)}, {signal}).then(
        image => picture.replaceChildren(thumbnails.set(key, image).get(key)), error => signal.aborted || picture.replaceChildren(error.message)));
      watcher.observe(picture);
    }
    const cut = source.lastIndexOf("/") + 1, sorted = make("small", {title: query.sort}, cellText(query.sort, cells[columns.indexOf(query.sort)]));
    return linkTo(source, {className: "card", title: source}, picture, make("b", {}, make("small", {}, source.slice(0, cut)), source.slice(cut)), make("p", {}, ...badges(marks), sorted));
  }));
}

function wireBrowser() {
  for (const select of all(".every-column")) select.append(...TABLE.columns.map(({name, meaning}) => make("option", {value: name, title: meaning}, name)));
  byId("chooser").lastChild.append(...TABLE.columns.slice(1).map(({name, meaning}) => make("label", {title: meaning}, make("input", {type: "checkbox", value: name}), ` ${name}`)));
  byId("chooser").onchange = ({target: {value, checked}}) =>
    go({columns: JSON.stringify([...readState().columns.filter(name => name !== value), ...checked ? [value] : []])}, "replaceState");
  addEventListener("click", event => byId("chooser").open &&= byId("chooser").contains(event.target));
  let typing;
  byId("search").oninput = () => {
    clearTimeout(typing);
    history.replaceState(null, "", addressWith({search: byId("search").value, page: ""}));
    typing = setTimeout(show, 80);
  };
  byId("condition").onsubmit = event => {
    event.preventDefault();
    const condition = ["column", "relation", "value"].map(part => byId(`condition-${part}`).value);
    filterBy([...readState().query.where.filter(each => !isCondition(each, condition)), condition]);
  };
  for (const id of ["against", "drawn"]) byId(id).onchange = () => go({[id]: byId(id).checked && "yes"}, "replaceState");
  for (const button of all("[data-view]")) button.onclick = () => go({view: button.dataset.view});
  byId("sort").onchange = () => sortBy(byId("sort").value, readState().query.descending);
  onPress("order", () => sortBy(readState().query.sort, !readState().query.descending));
  onPress("previous-page", () => go({page: readState().page - 1}));
  onPress("next-page", () => go({page: readState().page + 1}));
}
