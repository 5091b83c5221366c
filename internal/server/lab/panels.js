// The trace of a step, and the invariance experiment.

import { $, call, element, events, visible } from "./common.js";

export async function traceStep(request) {
  const kernels = await call("trace", request);
  const emulated = Boolean(kernels[0].Counters);
  const cost = (calls) => calls.reduce((sum, k) => sum + (emulated ? k.Counters.Instructions : k.Time / 1000), 0);
  const total = cost(kernels);
  const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const whole = (n) => Math.round(n).toLocaleString("en");

  const rows = [...Map.groupBy(kernels, (k) => `${k.Operation} ${k.Types} ${k.Shape}`).values()].map((calls) => row("td",
    calls[0].Operation, calls[0].Types, calls[0].Shape, calls.length, whole((calls.length * calls[0].Bytes) / 1000), whole(cost(calls)),
    element("span", { className: "bar", share: cost(calls) / total })));
  $("kernels").replaceChildren(element("table", {},
    row("th", "Kernel", "Types", "Shape", "Calls", "kB", emulated ? "Emulated instructions" : "µs", ""), ...rows,
    row("td", "All", "", "", kernels.length, whole(kernels.reduce((sum, k) => sum + k.Bytes, 0) / 1000), whole(total), "")));
}

const arms = {
  "invariant": "With --invariant",
  "default": "Without --invariant",
  "split-sums": "Demonstration: sums split by batch size, as other engines do",
};

export async function runExperiment(request) {
  $("findings").replaceChildren();
  for await (const f of events("invariance", request)) {
    $("findings").append(
      element("h3", {}, arms[f.arm]),
      element("p", {}, `${f.runs} runs on ${f.device}. Distinct logits: ${f.distinct_logits}. Distinct texts: ${f.distinct_texts}.`),
      element("p", { className: "note" }, ...verdict(f)));
  }
}

function verdict({ first_divergence: d, distinct_logits }) {
  if (!d) return [distinct_logits > 1 ? "The logits differ, but no token flipped." : "Every run gave the same bits."];
  const code = (text) => element("code", {}, text);
  return [
    `The runs first part at token ${d.index + 1}, after `, code(d.before.slice(-48)), ": ", code(visible(d.sides[0].text)), " alone, and ",
    code(visible(d.sides[1].text)), ` among others. Alone, the two best logits were ${d.sides[0].gap.toPrecision(2)} apart.`,
  ];
}
