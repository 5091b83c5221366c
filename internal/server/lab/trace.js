// The kernels of one step: in order by layer, and summed by kind.

import { $, call, element, percent, whole } from "./common.js";

export async function traceStep(request) {
  const { kernels } = await call("trace", request);
  const emulated = Boolean(kernels[0].Counters);
  const cost = (calls) => calls.reduce((sum, k) => sum + (emulated ? k.Counters.Instructions : k.Time / 1000), 0);
  const share = (calls) => cost(calls) / cost(kernels) || 0;
  const span = (...children) => element("span", {}, ...children);
  const cells = (calls) => [
    span([...new Set(calls.map((k) => k.Device))].join("+")), span(whole(cost(calls))), span(percent(share(calls))), element("span", { className: "bar", share: share(calls) }),
  ];
  const row = (name, calls) => element("div", { className: "kernel" },
    span(name, element("small", {}, `${calls[0].Types} ${calls[0].Shape}, ${size(calls)}`)), ...cells(calls));
  const group = (name, calls, rows, properties) => element("details", properties, element("summary", {}, span(name), ...cells(calls)), ...rows);

  const kinds = [...Map.groupBy(kernels, (k) => `${k.Operation} ${k.Types} ${k.Shape}`).values()].sort((a, b) => cost(b) - cost(a));
  $("kernels").replaceChildren(
    element("p", { className: "note" }, `${kernels.length} kernels read at least ${size(kernels)}. `,
      emulated ? "The emulator has no clock, so these are the instructions that it counted." : "Each time includes starting the kernel and waiting for it.",
      !emulated && kernels.some((k) => k.Device === "emu") ? " The emulator's times say nothing of a GPU's." : ""),
    element("div", { className: "kernel titles" }, ...["Kernel", "Device", emulated ? "Count" : "µs", "Share"].map((title) => span(title))),
    group("By kind", kernels, kinds.map((calls) => row(`${calls[0].Operation} × ${calls.length}`, calls)), {}),
    ...layers(kernels).map(({ name, calls }) =>
      group(name, calls, calls.map((k) => row(`${k.Label} (${k.Operation})`, [k])), { className: "layer", open: name === "Layer 0" })));
}

function size(calls) {
  const bytes = calls.reduce((sum, k) => sum + k.Bytes, 0);
  return bytes < 1e4 ? `${whole(bytes)} B` : bytes < 1e7 ? `${whole(bytes / 1e3)} kB` : `${whole(bytes / 1e6)} MB`;
}

// Cuts a step where its labels, such as "blk.3.attn_q", change layer.
function layers(kernels) {
  const runs = [];
  for (const k of kernels) {
    const layer = k.Label.match(/^blk\.(\d+)\./)?.[1];
    if (!runs.length || runs.at(-1).layer !== layer) runs.push({ layer, calls: [] });
    runs.at(-1).calls.push(k);
  }
  return runs.map(({ layer, calls }, i) => ({ calls, name: layer ? `Layer ${layer}` : i ? "Output" : "Input" }));
}
