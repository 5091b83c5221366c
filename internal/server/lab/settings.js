// The form and the sliders, as the fields of a request.

import { $, call } from "./common.js";

const sliders = [...$("sliders").querySelectorAll("input")];
const touched = new Set(); // the controls that the user has set, which defaults leave alone
let loaded = false;

export const readPrompt = () => ({ prompt: $("prompt").value, raw: !$("chat").checked });

// The prompt and the constraint.
export const readSource = () => ({ ...readPrompt(), ...($("kind").value && { [$("kind").value]: $("constraint").value }) });

// The sliders and the seed, which decides whether XTC cuts at a position.
export const readSampling = () => Object.fromEntries([...sliders, $("seed")].filter((input) => input.validity.valid).map((input) => [input.id, input.valueAsNumber]));

// Loads the server's defaults, once. Every action starts with this, since the page may have opened without the API key.
export async function loadDefaults() {
  if (loaded) return;
  const info = await call("info");
  loaded = true;
  $("about").textContent = `${info.model} on ${info.device}${info.invariant ? ", invariant" : ""}`;
  if (!touched.has($("chat")) || !info.chat) Object.assign($("chat"), { checked: info.chat, disabled: !info.chat });
  for (const slider of sliders.filter((slider) => !touched.has(slider))) {
    slider.max = Math.max(slider.max, info.defaults[slider.id]);
    slider.value = info.defaults[slider.id];
  }
  show();
}

function show() {
  for (const slider of sliders) slider.nextElementSibling.value = slider.dataset.off.split(" ").includes(slider.value) ? "off" : slider.value;
  Object.assign($("constraint"), { hidden: !$("kind").value, required: Boolean($("kind").value) });
}

document.addEventListener("input", (event) => {
  touched.add(event.target);
  show();
}, { capture: true });
