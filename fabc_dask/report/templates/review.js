// A row is [source, outcome, remarks, ...other cells, rank]. A column is {heading}, with `places` if it is
// a measurement. The first part knows nothing of the page.
const SOURCE = 0, OUTCOME = 1, REMARKS = 2, BINS = 30, PAGE = 50;
const isMeasured = column => column.places !== undefined;
const folded = text => text.normalize().toLowerCase();

// The outer bars take in the half per cent beyond each end.
function histogram(numbers) {
  const values = Float64Array.from(numbers).sort(), count = values.length, tail = Math.floor(0.005 * count);
  const low = values[tail], high = values[count - 1 - tail], bars = Array(BINS).fill(0);
  for (const value of values) bars[value >= high ? BINS - 1 : value <= low ? 0 : Math.floor((value - low) / (high - low) * BINS)]++;
  return {count, low, high, bars, median: (values[(count - 1) >> 1] + values[count >> 1]) / 2};
}

// Matches the words in order within one cell. If `whole`, a match never cuts a word or a number.
function phrase(words, whole) {
  const body = words.map(word => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("[ _/:=-]+");
  const kind = letter => /\p{N}/u.test(letter) ? "\\p{N}" : /\p{L}/u.test(letter) ? "\\p{L}" : "[]";
  const letters = [...words.join("")];
  return new RegExp(whole ? `(?<!${kind(letters[0])})${body}(?!${kind(letters.at(-1))})` : body, "u");
}

class Rows {
  constructor(columns, ranked) {
    Object.assign(this, {columns, ranked});
  }

  // A line for each cell. A manifest's follows its heading, so that "clinic A" also finds an A under "clinic".
  get texts() {
    const lines = row => this.columns.map((column, i) =>
      isMeasured(column) || isEmpty(row[i]) ? "" : i > REMARKS ? `${column.heading} ${row[i]}` : row[i]);
    return this.cachedTexts ??= this.ranked.map(row => folded(lines(row).join("\n")));
  }

  // The strictest reading of the query that finds anything: a phrase, whole words anywhere, or part of a cell.
  search(query) {
    const words = folded(query).split(/\s+/).filter(Boolean);
    if (!words.length) return this.ranked;
    const readings = [[phrase(words, true)], words.map(word => phrase([word], true)), [phrase(words, false)]];
    for (const patterns of readings) {
      const found = this.ranked.filter((_, i) => patterns.every(pattern => pattern.test(this.texts[i])));
      if (found.length) return found;
    }
    return [];
  }

  holdsNumbers(column) {
    return this.columns[column].numeric ??= isMeasured(this.columns[column]) ||
      column > REMARKS && this.ranked.every(row => isEmpty(row[column]) || Number.isFinite(Number(row[column])));
  }

  // Outcomes sort by rank. Empty cells go last either way.
  sort(rows, column, sign) {
    const value = this.holdsNumbers(column) ? Number : folded;
    const keyed = rows.map(row => [column === OUTCOME ? row.at(-1) : isEmpty(row[column]) ? null : value(row[column]), row]);
    keyed.sort(([a], [b]) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
    return keyed.map(([, row]) => row);
  }

  select({search, outcome, sort, order}) {
    const rows = this.search(search).filter(row => !outcome || row[OUTCOME] === outcome);
    const column = this.columns.findIndex(each => each.heading === sort);
    return column < 0 ? rows : this.sort(rows, column, order === "descending" ? -1 : 1);
  }
}

// The address holds the state, and all that is shown follows from it.
const readState = () => ({search: "", outcome: "", sort: "", order: "", page: "", ...readAddress()});

function drawRows(rows, table) {
  const body = byId("images").tBodies[0];
  body.replaceChildren();
  for (const row of rows) {
    const line = body.insertRow();
    table.columns.forEach((column, i) => {
      const cell = line.insertCell(), holder = i === SOURCE ? cell.appendChild(document.createElement("button")) : cell;
      holder.textContent = isMeasured(column) ? row[i]?.toFixed(column.places) : row[i];
      cell.className = i === OUTCOME ? row[i] : table.holdsNumbers(i) ? "number" : "";
    });
    line.onclick = () => byId("command").textContent = `fabc overlay . -- '${row[SOURCE].replaceAll("'", "'\\''")}'`;
  }
}

function wirePictures(rowOf) {
  for (const card of all(".card")) {
    const [, outcome, remarks] = rowOf.get(card.dataset.source) ?? [];
    Object.assign(card.querySelector(".outcome"), {textContent: outcome, className: outcome ?? ""});
    card.querySelector(".remarks").textContent = remarks;
    card.querySelector("button")?.addEventListener("click", () => {
      byId("large").replaceChildren(card.querySelector("template").content.cloneNode(true));
      byId("viewer").showModal();
    });
  }
  for (const box of all(".switch input")) box.onchange = () => all(".switch input").forEach(each => each.checked = box.checked);
}

function startPage(table) {
  const headings = all("#images th"), cards = all(".card"), drawn = new Set(cards.map(card => card.dataset.source));
  const pictured = rows => new Map(rows.filter(row => drawn.has(row[SOURCE])).map(row => [row[SOURCE], row]));
  let matching, selection, page;

  function showSelection(state) {
    matching = table.select(state);
    const isFiltered = state.search.trim() || state.outcome, visible = pictured(matching);
    for (const element of all(".histogram")) {
      const i = element.dataset.column, column = table.columns[i];
      const spread = isFiltered ? histogram(matching.map(row => row[i]).filter(value => value !== null)) : column.whole;
      drawHistogram(element, spread, column.places);
    }
    for (const card of cards) card.hidden = isFiltered && !visible.has(card.dataset.source);
    headings.forEach((heading, i) => heading.ariaSort = table.columns[i].heading === state.sort ? state.order : null);
    for (const count of all("button.count")) count.ariaPressed = count.value === state.outcome;
    byId("matches").textContent = isFiltered ? `${figure(matching.length)} of ${figure(table.ranked.length)} match` : "";
  }

  function show() {
    const state = readState(), wanted = JSON.stringify({...state, page: ""});
    if (byId("search").value !== state.search) byId("search").value = state.search;
    byId("outcome").value = state.outcome;
    if (selection !== wanted) showSelection(state);
    selection = wanted;
    page = Math.max(0, Math.min(Math.floor(state.page) || 0, Math.ceil(matching.length / PAGE) - 1));
    const start = page * PAGE, end = Math.min(start + PAGE, matching.length);
    drawRows(matching.slice(start, end), table);
    byId("shown").textContent = end ? `${figure(start + 1)} to ${figure(end)} of ${figure(matching.length)}` : "No image matches";
    // Not `disabled`, which would drop the keyboard's focus.
    byId("previous").ariaDisabled = !start;
    byId("next").ariaDisabled = end === matching.length;
  }

  function change(changes) {
    history.replaceState(null, "", addressWith({page: "", ...changes}));
    show();
  }

  byId("search").oninput = event => change({search: event.target.value});
  byId("outcome").onchange = event => change({outcome: event.target.value});
  byId("previous").onclick = () => change({page: page - 1});
  byId("next").onclick = () => change({page: page + 1});
  for (const count of all("button.count")) count.onclick = () => change({outcome: count.value, search: ""});
  headings.forEach((heading, i) => {
    heading.classList.toggle("number", table.holdsNumbers(i));
    heading.onclick = () => change({sort: table.columns[i].heading, order: heading.ariaSort === "ascending" ? "descending" : "ascending"});
  });
  // A plain jump would replace the state in the address.
  for (const link of all("a[href^='#']")) link.onclick = event => {
    event.preventDefault();
    byId(link.hash.slice(1)).focus({preventScroll: true});
    byId(link.hash.slice(1)).scrollIntoView();
  };
  wirePictures(pictured(table.ranked));
  onhashchange = onpageshow = show;
  show();
}
