// The editor of job files: CodeMirror, with the server's remarks under their lines.
import { element } from "./notices.js";
import { nonce } from "./session.js";
import * as cm from "./vendor/codemirror/index.js";

class Remark extends cm.WidgetType {
  constructor(problem) {
    super();
    this.problem = problem;
  }

  toDOM() {
    return element("div", { className: `remark ${this.problem.tone}`, ariaHidden: "true" }, this.problem.message);
  }
}

const remarked = cm.StateEffect.define();
const remarks = cm.StateField.define({
  create: () => cm.Decoration.none,
  update: (old, change) => change.effects.find((one) => one.is(remarked))?.value ?? old.map(change.changes),
  provide: (field) => cm.EditorView.decorations.from(field),
});

// CodeMirror's own rules in the portal's colours, which follow the theme. Red is left for errors.
const TINTS = { "#940": "faint", "#404740": "faint", "#a11": "busy", "#708": "hold" };
const colours = cm.HighlightStyle.define(
  cm.defaultHighlightStyle.specs.map((one) => ({ ...one, color: `var(--${TINTS[one.color] ?? "accent"})` })),
);

/** It keeps the textarea up to date, and tells it of each change. Tab leaves the editor. */
export function editorFor(textarea, parent) {
  const language = new cm.Compartment();
  const view = new cm.EditorView({
    parent,
    doc: textarea.value,
    extensions: [
      cm.EditorView.cspNonce.of(nonce),
      cm.EditorView.contentAttributes.of({ "aria-label": "Job file", tabindex: "0" }),
      cm.EditorView.domEventHandlers({ drop: (event) => event.dataTransfer.files.length > 0 }), // the page opens it
      cm.EditorView.updateListener.of((update) => {
        if (!update.docChanged) return;
        textarea.value = update.state.doc.toString();
        textarea.dispatchEvent(new Event("input", { bubbles: true }));
      }),
      cm.EditorView.lineWrapping,
      cm.minimalSetup,
      cm.lineNumbers(),
      cm.indentOnInput(),
      cm.placeholder("A job in Corral's, OpenPAI's, LSF's or Kubernetes' format. Type it, or drop a file here."),
      language.of([]),
      cm.syntaxHighlighting(colours),
      remarks,
    ],
  });
  const lineAt = (number) => view.state.doc.line(Math.min(number, view.state.doc.lines));
  let spoken;

  return {
    replace(text) {
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
    },
    goTo(line) {
      view.dispatch({ selection: { anchor: lineAt(line).to }, scrollIntoView: true });
      view.focus();
    },
    /** Each problem has a line, a tone and a message. */
    async show(problems, format) {
      const marks = problems.flatMap((problem) => [
        cm.Decoration.line({ class: problem.tone }).range(lineAt(problem.line).from),
        cm.Decoration.widget({ widget: new Remark(problem), block: true, side: 1 }).range(lineAt(problem.line).to),
      ]);
      view.dispatch({ effects: remarked.of(cm.Decoration.set(marks, true)) });
      const name = { lsf: "Shell", "openpai-v1": "JSON" }[format] ?? "YAML";
      if (name === spoken) return;
      const support = await cm.LanguageDescription.matchLanguageName(cm.languages, (spoken = name)).load();
      if (name === spoken) view.dispatch({ effects: language.reconfigure(support) });
    },
  };
}
