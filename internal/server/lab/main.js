// The page's state, and what changes it.

import { drawChart, focusChart, listenToChart, markChart, revealChosen } from "./chart.js";
import { $, call, events, exclusive, keys, reporting, retire } from "./common.js";
import { runExperiment } from "./experiment.js";
import { loadDefaults, readPrompt, readSampling, readSource } from "./settings.js";
import { drawText, focusText, listenToText } from "./text.js";
import { traceStep } from "./trace.js";

// The answer on the page. Its source is the prompt and constraint that it came from, and its parent the answer that it branched off.
let answer = { tokens: [] };
let selected = 0; // the position that the chart is to show
let charted; // the place that it does show
let generation; // the AbortController of the stream that is running

const ids = (tokens) => tokens.map((token) => token.id);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// The place after the answer's first n tokens, as the fields of a request.
const place = (n) => ({ ...(answer.source ?? readSource()), generated: ids(answer.tokens.slice(0, n)) });

function draw() {
  drawText(answer, selected);
  if (!answer.parent && document.activeElement === $("undo")) focusText();
  $("undo").hidden = !answer.parent;
  const edited = answer.source && !same(answer.source, readSource()), behind = !same(charted, place(selected));
  const why = edited ? "Stale: this is for an earlier prompt or constraint. Generate to renew it."
    : behind && !charting && $("chart").firstChild ? "Stale: this no longer matches the page. Generate to renew it." : "";
  markChart(edited || behind, why);
}

// Streams an answer that starts with some tokens. The old one stays until the server has accepted the request.
async function generate(next, position) {
  generation?.abort();
  const own = (generation = new AbortController()), limit = next.tokens.length + $("length").valueAsNumber;
  const body = { ...next.source, ...readSampling(), generated: ids(next.tokens), max_tokens: limit };
  let ending = "Broken off by an error.", selecting;
  $("stop").disabled = false;
  try {
    for await (const event of next.tokens.at(-1)?.ends ? [{ finish: "stop" }] : events("generate", body, own.signal)) {
      if (own.signal.aborted) break;
      if (!event.finish) next.tokens.push(event);
      else if (event.finish !== "length") ending = "";
      else ending = next.tokens.length < limit ? "Cut off: the context is full." : "Cut off by the token limit.";
      if (event.finish && !position) next.drafted = event.drafted; // a branch has drafts of its parent's too
      if (answer !== next) {
        answer = next;
        selecting = reporting(() => select(position))();
      }
      draw();
    }
  } finally {
    next.ending = own.signal.aborted ? "Stopped." : ending;
    if (generation === own) retire($("stop"), $("generate"));
    draw();
  }
  await selecting;
}

async function select(position) {
  selected = position;
  await chart();
  revealChosen();
}

// One request for the chart is in flight at a time, and the latest settings always get theirs.
let charting, wanted = false;
function chart() {
  wanted = true;
  charting ??= fetchCharts().finally(() => {
    charting = undefined;
    $("chart").ariaBusy = false;
    draw();
  });
  $("chart").ariaBusy = true;
  draw();
  return charting;
}

async function fetchCharts() {
  try {
    await loadDefaults();
    while (wanted) {
      wanted = false;
      const { tokens } = answer, position = selected, at = place(position);
      drawChart(await call("next", { ...at, ...readSampling(), chosen: tokens[position]?.id }), tokens, position);
      charted = at;
      draw();
    }
  } catch (error) {
    charted = undefined;
    throw error;
  }
}

// On a narrow screen, the chart opens over the page.
const openChart = (open) => $("next").classList.toggle("open", open);

listenToText(reporting((position) => {
  openChart(true);
  return select(position);
}), reporting(async () => {
  openChart(true);
  await charting;
  focusChart();
}));
listenToChart(reporting((token) => $("request").reportValidity() && generate({
  source: answer.source ?? readSource(), tokens: [...answer.tokens.slice(0, selected), token], parent: answer, branch: selected,
}, selected)));
$("undo").onclick = reporting(() => {
  const { parent, branch } = answer;
  generation.abort();
  answer = parent;
  return select(branch);
});
$("close").onclick = () => {
  openChart(false);
  focusText();
};
for (const id of ["text", "next"]) $(id).addEventListener("keydown", keys({ Escape: $("close").onclick }));

$("request").onsubmit = reporting(async () => {
  await loadDefaults();
  await generate({ source: readSource(), tokens: [] }, 0);
});
$("request").oninput = reporting(draw);
$("stop").onclick = () => generation.abort();
$("sliders").oninput = $("seed").onchange = reporting(chart);
$("trace").onclick = reporting(exclusive($("trace"), async () => {
  await loadDefaults();
  await traceStep({ ...place(answer.tokens.findLastIndex((token) => !token.ends) + 1), ...readSampling() });
}));
$("experiment").onclick = reporting(exclusive($("experiment"), async () => {
  await loadDefaults();
  await runExperiment({ ...readPrompt(), temperature: 0 });
}));
$("login").onsubmit = reporting(chart);
reporting(chart)();
