// Keeps a page current, and follows a transcript. An agent's text is only ever set as text.
"use strict";

const REFRESH_MS = 2000;
const TRANSCRIPT_MS = 700;
const MOST_ENTRIES = 5000;
const FORMATS = {
  seconds: { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
  minutes: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  moment: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};
const UTC_TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
// Attributes that the reader's own actions set, and a refresh leaves alone.
const THE_READERS = ["open", "style", "data-lit", "data-copied"];

const shownFailures = new WeakSet();
const root = document.documentElement;
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

const inLocalTime = (moment, format) => new Date(moment).toLocaleString([], FORMATS[format]);

function localise(page) {
  for (const it of page.querySelectorAll("[data-at]")) {
    it.textContent = inLocalTime(it.dataset.at, it.dataset.format);
  }
  for (const it of page.querySelectorAll(".timed")) {
    const format = it.localName === "title" ? "moment" : "day";
    for (const text of [...it.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE)) {
      text.nodeValue = text.nodeValue.replace(UTC_TIME, (found) => inLocalTime(found, format));
    }
  }
}

// Changes only what differs, so that scrolling, focus, selection and open details all stay.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.dataset.transcript || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_READERS.includes(name) || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// A child with an id stays the same element, so that the focus stays on its Task.
function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((it) => it.id));
  for (const it of [...old.children]) if (it.id && !wanted.has(it.id)) it.remove();
  const kept = new Map([...old.children].filter((it) => it.id).map((it) => [it.id, it]));
  let at = old.firstChild;
  const step = () => [at, (at = at.nextSibling)][0];
  for (const it of [...fresh.childNodes]) {
    const same = it.id ? kept.get(it.id) : at && !at.id && at;
    while (it.id && same && at && !at.id) step().remove();
    same && same === at ? step() : old.insertBefore(same || it, at);
    if (same) morph(same, it);
  }
  while (at) step().remove();
}

async function refresh() {
  const address = new URL(location.href);
  // Or a new turn would take the place of the one that is being read.
  const reading = document.querySelector("[data-transcript]");
  if (reading) address.searchParams.set("turn", reading.dataset.transcript);
  const reply = await fetch(address, { signal: AbortSignal.timeout(15000) });
  if (reply.status === 401) return location.reload();
  if (reply.status >= 500) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  localise(page);
  morph(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  showFailures();
}

function showWhetherLive(live, heardAt) {
  const [pulse, offline] = ["#pulse", "#offline"].map((it) => document.querySelector(it));
  pulse.textContent = live ? "Live" : "Offline";
  root.classList.toggle("offline", !live);
  offline.hidden = live;
  offline.textContent = `The fleet has not answered since ${inLocalTime(heardAt, "moment")}. What you see is from then.`;
}

async function keepCurrent() {
  for (let took = 0, heardAt = Date.now(); document.querySelector("#pulse"); ) {
    await sleep(Math.max(REFRESH_MS, took * 4)); // a slow server is asked less often
    if (document.hidden) continue;
    const began = performance.now();
    const live = await refresh().then(() => true, () => false);
    took = live ? performance.now() - began : 0;
    heardAt = live ? Date.now() : heardAt;
    showWhetherLive(live, heardAt);
  }
}

// Once each, as soon as it can be seen.
function showFailures() {
  for (const mark of document.querySelectorAll("details[open] pre > mark")) {
    if (!shownFailures.has(mark)) mark.parentElement.scrollTop = mark.offsetTop - 60;
    shownFailures.add(mark);
  }
}

async function copy(event) {
  const button = event.target.closest(".command");
  if (!button) return;
  await navigator.clipboard.writeText(button.textContent);
  button.dataset.copied = "";
  await sleep(1500);
  delete button.dataset.copied;
}

async function readOn(box) {
  const start = box.dataset.next;
  const reply = await fetch(`/turns/${box.dataset.transcript}` + (start ? `?start=${start}` : ""));
  const page = await reply.json();
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
  for (const { voice, text } of page.entries) {
    box.append(Object.assign(document.createElement("p"), { className: voice, textContent: text }));
  }
  while (box.childElementCount > MOST_ENTRIES) box.firstElementChild.remove();
  if (atEnd) box.scrollTop = box.scrollHeight;
  box.dataset.next = page.next;
  if (page.outcome && String(page.next) === start) box.dataset.ended = page.outcome;
}

async function followTranscript() {
  for (;;) {
    const box = document.querySelector("[data-transcript]:not([data-ended])");
    if (box && !document.hidden) await readOn(box).catch(() => {}); // the pulse shows an outage
    await sleep(TRANSCRIPT_MS);
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = localStorage.theme = chosen === system ? "" : chosen;
}

root.dataset.theme = localStorage.theme || "";
addEventListener("DOMContentLoaded", () => {
  localise(document);
  document.querySelector("#theme").addEventListener("click", switchTheme);
  document.addEventListener("click", copy);
  document.addEventListener("toggle", showFailures, true);
  showFailures();
  keepCurrent();
  followTranscript();
});
