// Passes Markdown and keystrokes to ledgerbook.lab.server, which decides all that is shown.

import {
  acceptCompletion,
  autocompletion,
  closeCompletion,
  completionStatus,
  moveCompletionSelection,
} from "@codemirror/autocomplete";
import { Prec } from "@codemirror/state";
import { EditorView, tooltips } from "@codemirror/view";
import { ICommandPalette, InputDialog } from "@jupyterlab/apputils";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { IRenderMimeRegistry, MimeModel, RenderedMarkdown } from "@jupyterlab/rendermime";
import { ServerConnection } from "@jupyterlab/services";

const MARKDOWN = "text/markdown";
const MAY_HAVE_MARKUP = /\{\{<|\{\s*\.|%\w+%/;
const REFRESH_MILLISECONDS = 2000;

// The server's default, until the user chooses another.
let run = null;
const renderers = new Set();

// Null outside a project, and if the server cannot be reached.
async function ask(question, path, fields = {}) {
  const settings = ServerConnection.makeSettings();
  const request = { method: "POST", body: JSON.stringify({ path, run, ...fields }) };
  const address = `${settings.baseUrl}ledgerbook/${question}`;
  const response = await ServerConnection.makeRequest(address, request, settings).catch(() => null);
  return response?.ok ? response.json() : null;
}

// It changes what is drawn, and never the cell.
class LiveMarkdown extends RenderedMarkdown {
  constructor(options, file) {
    super(options);
    this.file = file;
  }

  async render(model) {
    this.model = model;
    this.shown = null;
    await this.refresh();
  }

  async refresh() {
    const model = this.model;
    const text = String(model.data[MARKDOWN]);
    const path = this.file?.path;
    const isLive = path && MAY_HAVE_MARKUP.test(text);
    isLive ? renderers.add(this) : renderers.delete(this);
    const shown = (isLive && (await ask("prose", path, { text }))?.text) || text;
    if (model === this.model && shown !== this.shown && !this.isDisposed) {
      this.shown = shown;
      await super.render(new MimeModel({ data: { [MARKDOWN]: shown }, trusted: model.trusted }));
    }
  }

  dispose() {
    renderers.delete(this);
    super.dispose();
  }
}

function drawLive(rendermime, context) {
  rendermime.addFactory({
    ...rendermime.getFactory(MARKDOWN),
    createRenderer: (options) => new LiveMarkdown(options, context ?? options.resolver),
  });
}

async function keepRefreshing() {
  const visible = [...renderers].filter((each) => !document.hidden && each.node.offsetParent);
  await Promise.allSettled(visible.map((each) => each.refresh()));
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
}

const LIST_KEYS = {
  ArrowDown: moveCompletionSelection(true),
  ArrowUp: moveCompletionSelection(false),
  Enter: acceptCompletion,
  Tab: acceptCompletion,
  Escape: closeCompletion,
};

// While the list is open, these keys must not reach the notebook, which would leave the cell.
function keydown(event, view) {
  const isOurs = !event.shiftKey && !event.ctrlKey && completionStatus(view.state) === "active";
  const isHandled = isOurs && LIST_KEYS[event.key]?.(view);
  if (isHandled) event.stopPropagation();
  return isHandled;
}

function keyCompletion(model, currentPath) {
  async function complete(context) {
    const before = context.state.sliceDoc(0, context.pos);
    const isCaption = context.state.doc.lineAt(context.pos).text.startsWith("#|");
    const isProse = isCaption || /markdown|gfm/.test(model.mimeType);
    if (!isProse || !/\{\{<|if="/.test(before)) return null;
    const answer = await ask("keys", currentPath(), { text: before });
    if (!answer?.options.length) return null;
    return { from: context.pos - answer.typed, options: answer.options, validFor: /^[\w.]*$/ };
  }
  return [
    autocompletion({
      override: [complete],
      defaultKeymap: false,
      interactionDelay: 0,
      icons: false,
      tooltipClass: () => "ledgerbook-keys",
    }),
    Prec.highest(EditorView.domEventHandlers({ keydown })),
    tooltips({ parent: document.body }),
  ];
}

function activate(app, rendermime, editorExtensions, palette) {
  const currentPath = () => app.shell.currentWidget?.context?.path ?? "";
  drawLive(rendermime);
  // The resolver of a cell does not tell which notebook it is in.
  app.docRegistry.addWidgetExtension("Notebook", {
    createNew: (panel, context) => drawLive(panel.content.rendermime, context),
  });
  keepRefreshing();

  editorExtensions.addExtension({
    name: "ledgerbook:keys",
    factory: ({ model }) =>
      EditorExtensionRegistry.createImmutableExtension(keyCompletion(model, currentPath)),
  });

  const command = "ledgerbook:choose-run";
  app.commands.addCommand(command, {
    label: "Choose the Run Whose Values Are Shown",
    execute: async () => {
      const answer = (await ask("runs", currentPath())) ?? { items: [] };
      run = (await InputDialog.getItem({ title: "Run", ...answer })).value || run;
    },
  });
  palette?.addItem({ command, category: "ledgerbook" });
}

export default {
  id: "ledgerbook-lab:values",
  description: "Shows a run's values in rendered Markdown, and completes their keys.",
  autoStart: true,
  requires: [IRenderMimeRegistry, IEditorExtensionRegistry],
  optional: [ICommandPalette],
  activate,
};
