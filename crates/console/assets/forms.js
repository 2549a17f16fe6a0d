// Posts forms to the API as JSON. `src/form.rs` says how a form describes its body.

import { countWaiting, refresh } from "./live.js";

const TOAST_MS = 4000;

addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const counts = (control) =>
    control.name &&
    (control === button || control.type !== "submit") &&
    [undefined, button.value].includes(control.closest("[data-for]")?.dataset.for);
  const controls = [...form.elements].filter(counts);
  if (form.ariaBusy || !controls.every((control) => control.reportValidity())) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;

  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    const reply = await post(button.getAttribute("formaction"), await bodyOf(controls));
    if (button.dataset.opens) return location.assign(button.dataset.opens + reply.run);
    form.closest("[data-decision]")?.setAttribute("data-decided", "");
    announce(button.dataset.done);
    countWaiting();
    refresh();
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
});

addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command);
  // There is no clipboard over plain HTTP to another machine. The command stays selected then.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(command.textContent);
  announce("Copied.");
});

async function post(url, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server did not answer. Check that sekisho serve is running, and try again.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

// The body is put together as text, since JavaScript would round a long number.
async function bodyOf(controls) {
  const body = new Map();
  for (const control of controls) {
    const json = await jsonOf(control);
    if (json === undefined) continue;
    const path = JSON.parse(control.name);
    const key = path.pop();
    const within = (map, step) => (map.get(step) instanceof Map ? map : map.set(step, new Map())).get(step);
    path.reduce(within, body).set(key, json);
  }
  const write = (node) =>
    node instanceof Map ? `{${[...node].map(([key, it]) => `${JSON.stringify(key)}:${write(it)}`)}}` : node;
  return write(body);
}

async function jsonOf(control) {
  const { value, dataset } = control;
  if (value === "" && !("always" in dataset)) return undefined;
  switch (dataset.as) {
    case "text":
      return JSON.stringify(value);
    case "files":
      return JSON.stringify(await Promise.all([...control.files].map(upload)));
    case "number":
      // HTML allows `007` and `.5`, and JSON does not.
      return value.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, (_, sign) => `${sign}0.`);
    default:
      try {
        JSON.parse(value);
        return value;
      } catch (error) {
        control.focus();
        throw new Error(`That is not JSON: ${error.message}`);
      }
  }
}

function upload(file) {
  // A chosen folder's own name is no part of the paths within it.
  const name = file.webkitRelativePath.split("/").slice(1).join("/") || file.name;
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name, base64: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${name} cannot be read: choose it again.`));
    reader.readAsDataURL(file);
  });
}

let toast;

function announce(text) {
  const announcer = document.querySelector("#announcer");
  announcer.textContent = text;
  clearTimeout(toast);
  toast = setTimeout(() => (announcer.textContent = ""), TOAST_MS);
}
