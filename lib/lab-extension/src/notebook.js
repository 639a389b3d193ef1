// An open notebook: tells the server its cells, and has its kernel note their values.

import { LiveDocument, drawLive } from "./prose";
import { StepBar } from "./toolbar";

const MILLISECONDS_AFTER_AN_EDIT = 150;

export class LiveNotebook extends LiveDocument {
  // The step that the user has chosen, of several that share the notebook.
  arm = null;
  #kernelCode = null;
  // The code that the kernel has been sent since it last started.
  #sent = null;
  #hasRestarted = false;
  #kernelTrouble = null;

  constructor(server, panel, shell) {
    super(server, panel.context);
    this.panel = panel;
    this.bar = new StepBar(this, shell);
    panel.contentHeader.addWidget(this.bar);
    drawLive(panel.content.rendermime, () => this);
    server.notebooks.add(this);
    panel.disposed.connect(() => server.notebooks.delete(this));

    let typing;
    panel.context.ready.then(() => {
      panel.model.contentChanged.connect(() => {
        clearTimeout(typing);
        typing = setTimeout(() => this.refresh(), MILLISECONDS_AFTER_AN_EDIT);
      });
      this.refresh();
    });
    panel.context.fileChanged.connect(() => this.refresh());
    panel.sessionContext.kernelChanged.connect(() => this.#forgetKernel(false));
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.#forgetKernel(true);
      else if (status === "idle") this.prepareKernel();
    });
  }

  get isVisible() {
    return this.panel.isVisible;
  }

  get #kernel() {
    return this.panel.sessionContext.session?.kernel;
  }

  described() {
    const cells = [...(this.panel.model?.cells ?? [])].map((cell) => ({
      id: cell.id,
      cell_type: cell.type,
      source: cell.sharedModel.getSource(),
      metadata: cell.sharedModel.getMetadata(),
    }));
    const kernel = this.#hasRestarted ? null : (this.#kernel?.id ?? null);
    return { path: this.server.localPath(this.file.path), cells, kernel, arm: this.arm };
  }

  cellOf(renderer) {
    const holds = (cell) => cell.renderer === renderer || cell.node.contains(renderer.node);
    return this.panel.content.widgets.find(holds)?.model.id ?? null;
  }

  show(answer) {
    if (this.panel.isDisposed) return;
    if (answer?.toolbar && answer.toolbar.state !== "broken") this.#kernelCode = answer.toolbar.kernel_code;
    this.bar.showState(answer?.toolbar, answer?.failure, this.#kernelTrouble);
    if (this.#kernel?.status === "idle") this.prepareKernel();
  }

  #forgetKernel(hasRestarted) {
    this.#sent = this.#kernelTrouble = null;
    this.#hasRestarted = hasRestarted;
    this.refresh();
  }

  // The request is silent, so it takes no number and shows nothing.
  prepareKernel() {
    const code = this.#kernelCode;
    if (!code || code === this.#sent || !this.#kernel) return;
    this.#sent = code;
    const request = this.#kernel.requestExecute({ code, silent: true, store_history: false, stop_on_error: false });
    const onReply = ({ content }) => {
      if (content.status === "ok") this.#hasRestarted = false;
      else if (content.status !== "error") this.#sent = null;
      const cause = `${content.ename}: ${content.evalue}`;
      this.#kernelTrouble = content.status === "error" ? `The values cannot follow this kernel. ${cause}` : null;
      this.refresh();
    };
    request.done.then(onReply, () => (this.#sent = null));
  }
}
