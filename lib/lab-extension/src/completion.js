// Completes the names in a shortcode or a condition.

import {
  acceptCompletion,
  autocompletion,
  closeCompletion,
  completionStatus,
  moveCompletionSelection,
  startCompletion,
} from "@codemirror/autocomplete";
import { Prec } from "@codemirror/state";
import { EditorView, tooltips } from "@codemirror/view";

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

// A wrong letter closes the list, and CodeMirror would not open it when that is deleted.
function offerAgain({ view, state, transactions }) {
  const { head } = state.selection.main;
  const isInName = /(\{\{<\s*\w+\s+|\bif="[^"]*)[\w.]*$/.test(state.sliceDoc(state.doc.lineAt(head).from, head));
  if (isInName && !completionStatus(state) && transactions.some((each) => each.isUserEvent("delete"))) {
    setTimeout(() => startCompletion(view));
  }
}

export function keyCompletion(server, model, currentPath) {
  async function complete(context) {
    const before = context.state.sliceDoc(0, context.pos);
    const isCaption = context.state.doc.lineAt(context.pos).text.startsWith("#|");
    const isProse = isCaption || /markdown|gfm/.test(model.mimeType);
    if (!isProse || !/\{\{<|if="/.test(before)) return null;
    const answer = await server.ask("keys", currentPath(), [{ text: before }]).catch(() => null);
    // After null, CodeMirror would not ask about what was typed while it waited.
    const isOvertaken = context.view?.state.doc !== context.state.doc;
    if (!answer?.options.length) return isOvertaken ? { from: context.pos, options: [] } : null;
    return { from: context.pos - answer.typed, options: answer.options, validFor: /^[\w.]*$/ };
  }
  return [
    autocompletion({
      override: [complete],
      defaultKeymap: false,
      interactionDelay: 0,
      // Or the list would wait for a pause in the typing.
      activateOnTypingDelay: 0,
      icons: false,
      tooltipClass: () => "ledgerbook-keys",
    }),
    EditorView.updateListener.of(offerAgain),
    Prec.highest(EditorView.domEventHandlers({ keydown })),
    tooltips({ parent: document.body }),
  ];
}
