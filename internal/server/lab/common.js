// What every panel uses: the server's routes, and a way to build elements in which text can only be text.

export const $ = (id) => document.getElementById(id);

// Strings among the children become text nodes. The share, from 0 to 1, reaches the style sheet as --p.
export function element(tag, { share, ...properties }, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  if (share !== undefined) made.style.setProperty("--p", share);
  made.append(...children);
  return made;
}

export const percent = (p) => (p > 0 && p < 0.0005 ? "<0.1%" : `${(100 * p).toFixed(1)}%`);

// A token's name with its blanks made visible.
export const visible = (name) => name.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");

async function send(route, body, signal) {
  const headers = $("key").value ? { Authorization: `Bearer ${$("key").value}` } : {};
  const response = await fetch(`lab/${route}`, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal });
  $("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

export const call = async (route, body) => (await send(route, body)).json();

// Yields the values of a stream of server-sent events.
export async function* events(route, body, signal) {
  const reader = (await send(route, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The server closed the connection.");
    const messages = (pending + value).split("\n\n");
    pending = messages.pop();
    for (const message of messages) {
      if (message === "data: [DONE]") return;
      const data = JSON.parse(message.slice("data: ".length));
      if (data.error) throw new Error(data.error.message);
      yield data;
    }
  }
}

// Returns a handler that runs an action and shows its failure. The button, if there is one, is disabled meanwhile.
export const reporting = (action, button = {}) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  $("error").hidden = button.disabled = true;
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") Object.assign($("error"), { textContent: error.message, hidden: false });
  }
  button.disabled = false;
};
