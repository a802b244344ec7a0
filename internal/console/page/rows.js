// A list of any length, of which only the rows in view exist.

import { arrange, h, styled } from "./dom.js";

/** @template Item */
export class Rows {
  /** @type {Item[]} */ items = [];
  /** @type {Item | undefined} */ chosen;
  /** @type {Map<number, {item: Item, element: HTMLElement}>} */ #drawn = new Map();
  #space = h("div", "space");

  /**
   * @param {AbortSignal} signal
   * @param {{label: string, height: number, draw: (item: Item) => HTMLElement, choose: (item: Item) => void, key?: (key: string, item: Item) => boolean}} kind
   */
  constructor(signal, kind) {
    this.kind = kind;
    this.element = h("div", { class: "rows", tabindex: 0, role: "group", "aria-label": kind.label, onscroll: () => this.#draw(), onkeydown: (event) => this.#steer(event) }, this.#space);
    const resizes = new ResizeObserver(() => this.#draw());
    resizes.observe(this.element);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  get isAtEnd() {
    return this.element.scrollTop + this.element.clientHeight >= this.items.length * this.kind.height - 2;
  }

  /** @param {Item[]} items @param {boolean} [changed] Whether rows that are drawn already would look different now. */
  show(items, changed) {
    this.items = items;
    if (changed) this.#drawn.clear();
    styled(this.#space, { height: `${items.length * this.kind.height}px` });
    this.#draw();
  }

  /** @param {number} index @param {boolean} [toTop] */
  reveal(index, toTop) {
    const top = index * this.kind.height, { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = toTop ? top : Math.min(top, Math.max(scrollTop, top + this.kind.height - clientHeight));
    this.#draw();
  }

  /** @param {Item | undefined} item */
  choose(item) {
    this.chosen = item;
    this.#draw();
    if (item !== undefined) this.kind.choose(item);
  }

  /** @param {number} step */
  move(step) {
    const from = this.chosen === undefined ? -1 : this.items.indexOf(this.chosen);
    const index = Math.max(0, Math.min(this.items.length - 1, from < 0 && Math.abs(step) === 1 ? Math.ceil(this.element.scrollTop / this.kind.height) : from + step));
    this.reveal(index);
    this.choose(this.items[index]);
  }

  /** @param {KeyboardEvent} event */
  #steer(event) {
    const page = Math.floor(this.element.clientHeight / this.kind.height);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (step) this.move(step);
    if (step || (this.chosen !== undefined && event.target === this.element && this.kind.key?.(event.key, this.chosen))) event.preventDefault();
  }

  #draw() {
    const spare = 10, { height } = this.kind, first = Math.max(0, Math.floor(this.element.scrollTop / height) - spare);
    const end = Math.min(this.items.length, first + Math.ceil(Math.min(this.element.clientHeight, innerHeight) / height) + 2 * spare), drawn = new Map();
    for (let i = first; i < end; i++) {
      const item = this.items[i];
      let row = this.#drawn.get(i);
      if (row?.item !== item) {
        row = { item, element: styled(this.kind.draw(item), { top: `${i * height}px`, height: `${height}px` }) };
        row.element.addEventListener("click", () => { this.element.focus({ preventScroll: true }); this.choose(item); });
      }
      row?.element.setAttribute("aria-current", String(item === this.chosen));
      drawn.set(i, row);
    }
    this.#drawn = drawn;
    arrange(this.#space, [...drawn.values()].map((row) => row.element));
  }
}
