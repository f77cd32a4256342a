"use strict";
// What the static page and the review application share.
const byId = id => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const isEmpty = cell => cell === null || cell === "";
const figure = count => count.toLocaleString("en-GB");

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const addressWith = changes =>
  `#${new URLSearchParams(Object.entries({...readAddress(), ...changes}).filter(([, value]) => value))}`;

// Without `places`, a number is shown to four figures. The median of whole numbers may be a half.
const rounded = (value, places) =>
  places === null ? String(Number(value.toPrecision(Math.abs(value) < 1e4 ? 4 : 8))) : value.toFixed(!places && value % 1 === .5 ? 1 : places);

function drawHistogram(element, {count, low, median, high, bars}, places, tallest = Math.max(...bars, 1)) {
  const marks = all(".marks span", element);
  element.querySelector("path").setAttribute("d", bars.map((bar, i) => `M${i} 100v${-100 * bar / tallest}h.9V100z`).join(""));
  element.querySelector(".n").textContent = `n = ${figure(count)}`;
  [low, median, high].forEach((value, i) => marks[i].textContent = count ? (i === 1 ? "median " : "") + rounded(value, places) : "");
}
