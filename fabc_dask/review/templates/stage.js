// Zoom and pan, by wheel, drag and pinch. Points are in the photograph's pixels, with (0, 0) in the middle of the first.
const MOST_ZOOM = 24, CLICK_SLACK = 5;
const legendHeight = () => byId("layers").offsetHeight + 8;

class Stage {
  x = 0; y = 0; scale = 1; isFitted = true;
  box = [0, 0, 1, 1];  // What `fit` shows.
  #pointers = new Map();

  // `begin(point)` may return a gesture, {move(point), end(point), cancel()}. Otherwise a drag pans, and a tap is a `click`.
  constructor(element, {begin, click, hover}) {
    this.element = element;
    let gesture, travelled;
    element.onpointerdown = event => {
      element.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#onScreen(event));
      gesture?.cancel();
      const isPlain = this.#pointers.size === 1 && event.button === 0 && !event.shiftKey;
      gesture = isPlain ? begin(this.#inPhotograph(event)) : null;
      travelled = isPlain ? 0 : Infinity;
    };
    element.onpointermove = event => {
      hover(this.#inPhotograph(event));
      if (!this.#pointers.has(event.pointerId)) return;
      if (gesture) return gesture.move(this.#inPhotograph(event));
      const before = this.#grip();
      this.#pointers.set(event.pointerId, this.#onScreen(event));
      const after = this.#grip();
      travelled += Math.hypot(after.x - before.x, after.y - before.y);
      if (travelled <= CLICK_SLACK) return;
      this.x += after.x - before.x;
      this.y += after.y - before.y;
      this.zoom(after.spread / before.spread || 1, [after.x, after.y]);
    };
    element.onpointerup = element.onpointercancel = event => {
      if (!this.#pointers.delete(event.pointerId)) return;
      if (event.type === "pointercancel") gesture?.cancel();
      else if (gesture) gesture.end(this.#inPhotograph(event));
      else if (travelled <= CLICK_SLACK) click(this.#inPhotograph(event));
      gesture = null;
    };
    element.onpointerleave = () => hover(null);
    element.oncontextmenu = event => event.preventDefault();
    element.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? .05 : event.ctrlKey ? .01 : .002)), this.#onScreen(event));
    }, {passive: false});
    new ResizeObserver(() => this.isFitted && this.fit()).observe(element);
  }

  fit() {
    const [left, top, width, height] = this.box;
    this.scale = this.#fittedScale();
    this.x = this.element.clientWidth / 2 - (left + width / 2) * this.scale;
    this.y = (this.element.clientHeight - legendHeight()) / 2 - (top + height / 2) * this.scale;
    this.#draw(true);
  }

  zoom(factor, [x, y] = [this.element.clientWidth / 2, this.element.clientHeight / 2]) {
    const scale = Math.max(this.#fittedScale() / 2, Math.min(MOST_ZOOM, this.scale * factor));
    this.x = x - (x - this.x) * scale / this.scale;
    this.y = y - (y - this.y) * scale / this.scale;
    this.scale = scale;
    this.#draw();
  }

  pan(right, down) {
    this.x -= right;
    this.y -= down;
    this.#draw();
  }

  bringIntoView([x, y]) {
    const {clientWidth: width, clientHeight: height} = this.element;
    const right = this.x + x * this.scale - width / 2, down = this.y + y * this.scale - height / 2;
    if (Math.abs(right) > width / 2 || Math.abs(down) > height / 2) this.pan(right, down);
  }

  #fittedScale() {
    return Math.max(1e-3, .98 * Math.min(this.element.clientWidth / this.box[2], (this.element.clientHeight - legendHeight()) / this.box[3]));
  }

  #draw(isFitted = false) {
    this.isFitted = isFitted;
    byId("pixels").style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    byId("pixels").classList.toggle("close", this.scale > 3);
    byId("drawing").setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale}) translate(.5 .5)`);
  }

  #onScreen(event) {
    const {x, y} = this.element.getBoundingClientRect();
    return [event.clientX - x, event.clientY - y];
  }

  #inPhotograph(event) {
    const [x, y] = this.#onScreen(event);
    return [(x - this.x) / this.scale - .5, (y - this.y) / this.scale - .5];
  }

  #grip() {
    const [a, b = a] = this.#pointers.values();
    return {x: (a[0] + b[0]) / 2, y: (a[1] + b[1]) / 2, spread: distance(a, b)};
  }
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const circlePath = ([x, y], radius) => `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
const linePath = points => points.length ? `M${points.join("L")}h0` : "";
const setPath = (id, path) => byId(id).setAttribute("d", path || "");
