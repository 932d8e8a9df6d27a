// The upload form, which creates a draft job.

import { fetchJson } from "./api.js";
import { createActionButton, createSelect, h, setChildren, showToast } from "./dom.js";
import { buildUploadBody, createFileInput, createFilePicker } from "./file_picker.js";

const FORMATS = "CSV, Excel, Parquet, JSON Lines or a plain list";
const MAX_FILES = 20;

export function renderUploadForm({ providers }) {
  const registers = providers.filter(({ kind }) => kind === "lookup").map(({ name }) => name);
  const tasks = [
    ["link", "Match two lists"],
    ["dedupe", "Find duplicates"],
  ];
  if (registers.length) tasks.push(["register", "Match to a register"]);
  const left = createFilePicker("Your records", FORMATS);
  const right = createFilePicker("The list to match them to", "Leave it out to find duplicates in the first");
  const [modelInput, pickers] = [createFileInput("Model", "A model.json from an earlier job"), h(".columns")];
  const dedupeFiles = [createDedupeFile(left)];
  let [task, register] = ["link", registers[0]];

  function addFile() {
    dedupeFiles.push(createDedupeFile(createFilePicker(`File ${dedupeFiles.length + 1}`, "With the same columns")));
    showPickers();
  }

  function showPickers() {
    const registerChoices = registers.map((name) => [name, name]);
    const content = {
      link: () => [left, right],
      dedupe: () => [
        dedupeFiles.map(({ picker, choice }) => h(".stack", picker, dedupeFiles.length > 1 && choice)),
        dedupeFiles.length < MAX_FILES &&
          h(".row.start", h("button", { type: "button", onclick: addFile }, "+ Another file")),
      ],
      register: () => [
        left,
        h(
          "label",
          "Register",
          createSelect("Register", registerChoices, register, (name) => (register = name)),
        ),
      ],
    };
    setChildren(pickers, content[task]());
  }

  async function uploadFiles() {
    if (!left.getFile()) return showToast("Choose the file with your records first.");
    const entries = {
      link: [
        ["left", left],
        ["right", right],
      ],
      dedupe: dedupeFiles.map(({ picker, checkbox }) => [
        "left",
        picker,
        { duplicate_free: dedupeFiles.length > 1 && checkbox.checked },
      ]),
      register: [["left", left]],
    };
    const data = await buildUploadBody(entries[task], {
      start: false,
      ...(task === "register" && { lookup: register }),
    });
    if (modelInput.getFile()) data.append("model", modelInput.getFile());
    location.hash = `job=${(await fetchJson("POST", "jobs", data)).id}`;
  }

  const renderTask = ([value, label]) =>
    h(
      "label.choice",
      h("input", {
        type: "radio",
        name: "task",
        checked: value === task,
        onchange: () => ((task = value), showPickers()),
      }),
      label,
    );
  showPickers();
  return h(
    ".welcome",
    h("h1", "Which records mean the same thing?"),
    h(
      "p.lead",
      "No labels are needed. The records' own fields settle most pairs, and evidence is bought only for the rest.",
    ),
    h(
      "form.stack",
      h(".choices", { role: "radiogroup", ariaLabel: "Task" }, tasks.map(renderTask)),
      pickers,
      h("details", h("summary", "I have a trained model"), modelInput),
      h(
        ".row",
        createActionButton(".primary", "Check the fields", uploadFiles),
        h("span.hint", "Nothing is bought until you start."),
      ),
    ),
  );
}

function createDedupeFile(picker) {
  const checkbox = h("input", { type: "checkbox" });
  return { picker, checkbox, choice: h("label.choice", checkbox, "This file has no duplicates of its own") };
}
