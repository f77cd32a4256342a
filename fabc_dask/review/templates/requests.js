// Talking to the server, and the state that the address holds.
const TOKEN = new URLSearchParams(location.search).get("token");
const COLUMNS = new Map(TABLE.columns.map(column => [column.name, column]));

async function request(route, question, options = {}) {
  const text = JSON.stringify(question), isPost = options.method === "POST";
  const query = new URLSearchParams(isPost ? {token: TOKEN} : {token: TOKEN, q: text});
  const response = await fetch(`/${route}?${query}`, {...options, body: isPost ? text : undefined}).catch(error => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Start `fabc review` again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  const answer = response.headers.get("Content-Type") === "application/json" ? await response.json() : await response.blob();
  if ("notice" in answer) say(byId("notice"), answer.notice);
  return answer;
}

async function requestImage(route, question, options) {
  const image = new Image();
  image.src = URL.createObjectURL(await request(route, question, options));
  image.alt = "";
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

function say(element, text, holder = element) {
  holder.textContent = text;
  element.hidden = !text;
}

function complain(error) {
  if (error.name !== "AbortError") say(byId("trouble"), error.message, byId("trouble").firstChild);
}

// Text is only ever added as text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Replace an element's children, and give the focus to the one that has the same `data-focus`.
function refill(element, children) {
  const had = element.contains(document.activeElement), focus = document.activeElement.dataset.focus;
  element.replaceChildren(...children);
  if (had) (all("[data-focus]", element).find(each => each.dataset.focus === focus) ?? byId("condition-column")).focus({preventScroll: true});
}

function focusable(element, ...identity) {
  element.dataset.focus = JSON.stringify(identity);
  return element;
}

// A control that cannot be used is marked, and not `disabled`, which would drop the keyboard's focus.
function onPress(id, action) {
  byId(id).onclick = () => byId(id).ariaDisabled === "true" || action();
}

function listIn(text, otherwise) {
  try {
    return [...JSON.parse(text)];
  } catch {
    return otherwise;
  }
}

function readState() {
  const given = readAddress();
  const query = {search: given.search ?? "", where: listIn(given.where, []).filter(Array.isArray), sort: given.sort ?? TABLE.sort, descending: given.order === "descending"};
  const columns = listIn(given.columns, TABLE.shown).filter(name => COLUMNS.has(name));
  return {...given, query, columns, page: Math.max(0, Math.floor(given.page) || 0), layers: listIn(given.layers, ["vessels", "artery", "vein", "disc", "fovea"])};
}

function go(changes, how = "pushState") {
  history[how](null, "", addressWith(changes));
  show();
}

const cellText = (name, cell) => typeof cell === "number" ? rounded(cell, COLUMNS.get(name)?.places ?? null) : cell ?? "";

// `marks` are the cells that say what has become of a row, under our own names for them.
function badges({status, quality, decision, corrected, set_aside, duplicate_of}) {
  const words = [[status === "failed" ? status : quality], [decision], [corrected && "corrected"], [set_aside && "set aside", "aside"], [duplicate_of && "duplicate"]];
  return words.filter(([word]) => word).map(([word, kind]) => make("span", {className: `badge ${kind ?? word}`}, word));
}
