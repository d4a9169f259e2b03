// The list of captions, and correcting one in place. Text only ever enters the page as text nodes.
import { wordsOf } from "./videos.js";

const list = document.getElementById("captions");
const addButton = document.getElementById("add");
let saveEditor = null;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (probability) => `${Math.round(100 * probability)}%`;
export const isEditing = () => saveEditor !== null;

// Whatever takes the editor away saves what was typed in it.
export function finishEditing() {
  saveEditor?.();
}

function highlighted({ text, concepts }) {
  return wordsOf(text).map((word) => {
    const concept = concepts.find(({ words }) => words.includes(word.toLowerCase()));
    return concept ? element("mark", { title: `${concept.name}: ${percent(concept.probability)}` }, word) : word;
  });
}

export function showCaptions(part, onChange) {
  const focusOn = (index) => (list.children[index]?.querySelector("button") ?? addButton).focus();

  function draw() {
    list.replaceChildren(...part.captions.map(row));
  }

  function row(caption, index) {
    const remove = () => {
      finishEditing();
      part.remove(caption);
      draw();
      onChange();
      focusOn(Math.min(index, list.children.length - 1));
    };
    return element(
      "li",
      {},
      element("span", { className: "score" }, part.mine.includes(caption) ? "mine" : caption.score.toFixed(2)),
      element("span", { className: "text" }, ...highlighted(caption)),
      element("button", { ariaLabel: `Edit: ${caption.text}`, onclick: () => edit(caption) }, "Edit"),
      element("button", { ariaLabel: `Remove: ${caption.text}`, title: "Remove", onclick: remove }, "✕"),
    );
  }

  function edit(caption) {
    finishEditing();
    const input = element("input", { value: caption?.text ?? "", ariaLabel: "Caption", maxLength: 1000 });
    // Saving a caption unchanged makes it the user's own, but merely leaving the editor does not.
    const close = (saves) => {
      const text = input.value.trim().toWellFormed();
      const written = saves && text ? part.write(text, caption) : null;
      saveEditor = null;
      draw();
      if (written) onChange();
      return part.captions.indexOf(written ?? caption);
    };
    saveEditor = () => close(input.value !== caption?.text);
    const cancel = () => focusOn(close(false));
    const form = element(
      "form",
      {
        onsubmit(event) {
          event.preventDefault();
          focusOn(close(true));
        },
        onkeydown(event) {
          if (event.key === "Escape") cancel();
        },
      },
      input,
      element("button", {}, "Save"),
      element("button", { type: "button", onclick: cancel }, "Cancel"),
    );
    const item = list.children[part.captions.indexOf(caption)] ?? list.appendChild(element("li"));
    item.replaceChildren(form);
    input.focus();
  }

  finishEditing();
  addButton.onclick = () => edit(null);
  draw();
}
