// Joins the extension's parts to JupyterLab.

import { ICommandPalette, InputDialog } from "@jupyterlab/apputils";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { NotebookActions } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";

import { keyCompletion } from "./completion";
import { LiveNotebook } from "./notebook";
import { LiveDocument, drawLive, withMarkup } from "./prose";
import { Server } from "./server";

const TICK_MILLISECONDS = 400;
// A document that waits for nothing is refreshed once in this many ticks.
const TICKS_WHEN_IDLE = 5;

function activate(app, rendermime, editorExtensions, palette) {
  const server = new Server(app.serviceManager);
  const currentPath = () => app.shell.currentWidget?.context?.path ?? "";

  drawLive(rendermime, ({ resolver }) => new LiveDocument(server, resolver));
  app.docRegistry.addWidgetExtension("Notebook", {
    createNew: (panel) => new LiveNotebook(server, panel, app.shell).bar,
  });

  const visible = () =>
    [...new Set([...server.notebooks, ...withMarkup])].filter((each) => !document.hidden && each.isVisible);
  let ticks = 0;
  setInterval(() => {
    ticks += 1;
    for (const each of visible()) if (ticks % TICKS_WHEN_IDLE === 0 || each.bar?.isBusy) each.refresh();
  }, TICK_MILLISECONDS);
  const refreshAll = () => visible().forEach((each) => each.refresh());
  app.shell.currentChanged?.connect(refreshAll);
  NotebookActions.executed.connect(refreshAll);
  NotebookActions.executionScheduled.connect((_, { notebook }) => {
    for (const each of server.notebooks) if (each.panel.content === notebook) each.prepareKernel();
  });

  editorExtensions.addExtension({
    name: "ledgerbook:keys",
    factory: ({ model }) =>
      EditorExtensionRegistry.createImmutableExtension(keyCompletion(server, model, currentPath)),
  });

  const command = "ledgerbook:choose-run";
  app.commands.addCommand(command, {
    label: "Choose the Run Whose Values Are Shown",
    execute: async () => {
      const answer = (await server.post("runs", currentPath())) ?? { items: [] };
      server.run = (await InputDialog.getItem({ title: "Run", ...answer })).value || server.run;
      refreshAll();
    },
  });
  palette?.addItem({ command, category: "ledgerbook" });
}

export default {
  id: "ledgerbook-lab:values",
  description: "Shows a run's values in rendered Markdown, completes their keys, and runs steps.",
  autoStart: true,
  requires: [IRenderMimeRegistry, IEditorExtensionRegistry],
  optional: [ICommandPalette],
  activate,
};
