// The text and the chart. Every figure comes from the server's own sampler; this file only draws.

import { $, call, element, events, percent, reporting, visible } from "./common.js";
import { runExperiment, traceStep } from "./panels.js";

const sliders = [...$("sliders").querySelectorAll("input")];

let source; // the prompt and constraint that the tokens came from
let tokens = [];
let selected = 0; // the position that the chart shows
let generation; // the AbortController of the stream that is running

function readSource() {
  const kind = $("kind").value, text = $("constraint").value;
  const constraint = kind && { [kind]: kind === "json_schema" ? JSON.parse(text) : text };
  return { prompt: $("prompt").value, raw: !$("chat").checked, ...constraint };
}

// The request for what follows the first n tokens.
function request(n) {
  const sampling = Object.fromEntries(sliders.map((slider) => [slider.id, slider.valueAsNumber]));
  return { ...(source ?? readSource()), ...sampling, seed: $("seed").valueAsNumber, generated: tokens.slice(0, n).map((t) => t.id) };
}

function append(token) {
  const position = tokens.push(token) - 1;
  const span = element("span", {
    className: token.control ? "token control" : "token", share: token.p, title: `id ${token.id}, ${percent(token.p)}`, tabIndex: 0, role: "button",
    onclick: reporting(() => select(position)),
    onkeydown: (event) => event.key === "Enter" && span.click(),
  }, token.name.replaceAll("\n", "↵\n"));
  $("text").append(span);
}

// Keeps the first n tokens, adds the given one if any, and lets the model go on.
async function continueFrom(n, token) {
  source ??= readSource();
  generation?.abort();
  const own = (generation = new AbortController());
  tokens.length = n;
  [...$("text").children].slice(n).forEach((span) => span.remove());
  if (token) append(token);
  $("stop").disabled = false;
  try {
    const body = { ...request(tokens.length), max_tokens: tokens.length + $("length").valueAsNumber };
    if (!token?.ends) for await (const next of events("generate", body, own.signal)) append(next);
  } finally {
    if (generation === own) $("stop").disabled = true;
  }
  await select(n);
}

async function select(position) {
  selected = position;
  [...$("text").children].forEach((span, i) => span.classList.toggle("selected", i === position));
  await refresh();
}

// One request is in flight at a time, and the latest settings always get theirs.
let refreshing = false, stale = false;
async function refresh() {
  for (const slider of sliders) slider.nextElementSibling.value = slider.id === "top_k" && slider.value === "0" ? "off" : slider.value;
  stale = true;
  if (refreshing) return;
  refreshing = $("chart").ariaBusy = true;
  try {
    while (stale) {
      stale = false;
      const position = selected;
      draw(position, await call("next", request(position)));
    }
  } finally {
    refreshing = $("chart").ariaBusy = false;
  }
}

function draw(position, { tokens: candidates, left }) {
  $("position").textContent = position ? `Token ${position + 1}, after “${visible(tokens[position - 1]?.name ?? "")}”` : "The first token";
  $("left").textContent = `Tokens left: ${left.map(([stage, n]) => `${stage} ${n.toLocaleString("en")}`).join(" → ")}`;
  $("chart").replaceChildren(...candidates.map((c) => element("button", {
    className: `candidate ${c.cut ? "cut" : ""} ${c.id === tokens[position]?.id ? "chosen" : ""}`,
    title: `id ${c.id}, ${percent(c.p)} by the model alone`, disabled: c.cut === "grammar",
    onclick: reporting(() => continueFrom(position, c)),
  },
  element("span", { className: "name" }, visible(c.name)),
  element("span", {}, element("span", { className: "bar", share: c.drawn }), element("span", { className: "bar own", share: c.p })),
  element("span", { className: "figure" }, c.cut || percent(c.drawn)))));
}

async function start() {
  const info = await call("info");
  $("about").textContent = `${info.model} on ${info.device}${info.invariant ? ", invariant" : ""}`;
  Object.assign($("chat"), { checked: info.chat, disabled: !info.chat });
  for (const slider of sliders) {
    slider.max = Math.max(slider.max, info.defaults[slider.id]);
    slider.value = info.defaults[slider.id];
  }
  await refresh();
}

$("request").onsubmit = reporting(() => {
  source = readSource();
  return continueFrom(0);
});
$("stop").onclick = () => generation.abort();
$("kind").onchange = () => ($("constraint").hidden = !$("kind").value);
$("sliders").oninput = reporting(refresh);
$("trace").onclick = reporting(() => traceStep(request(tokens.findLastIndex((t) => !t.ends) + 1)), $("trace"));
$("experiment").onclick = reporting(() => runExperiment({ prompt: $("prompt").value, raw: !$("chat").checked, temperature: 0 }), $("experiment"));
$("login").onsubmit = reporting(start);
reporting(start)();
