// The bar above a notebook: how its step stands, and the buttons that run, preview and add it.

import { Dialog, InputDialog, MainAreaWidget, showDialog } from "@jupyterlab/apputils";
import { IFrame } from "@jupyterlab/ui-components";
import { BoxPanel, Widget } from "@lumino/widgets";

const make = (tag, className, properties = {}) =>
  Object.assign(document.createElement(tag), { className: `ledgerbook-${className}`, ...properties });
const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);
// Setting the same text again would undo a selection of it.
const setText = (element, text) => {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
};

export class StepBar extends Widget {
  #state = {};
  #refusal = null;
  #preview = null;

  constructor(live, shell) {
    super();
    this.live = live;
    this.shell = shell;
    const button = (name, textContent, action) =>
      make("button", `button ledgerbook-${name}`, { textContent, onclick: () => this.#act(action) });
    this.parts = {
      state: make("span", "state", { role: "status" }),
      step: make("span", "step"),
      arms: make("select", "arms", { ariaLabel: "Arm", onchange: () => this.#chooseArm() }),
      run: button("run", "Run step", () => this.#run(false)),
      stop: button("stop", "Stop", () => this.#post("stop-run")),
      preview: button("preview", "Preview", () => this.#openPreview()),
      add: button("add", "Add as a step…", () => this.#add()),
      forget: button("forget", "Forget --set…", () => this.#forget()),
      progress: make("progress", "progress", { ariaLabel: "Progress of the step" }),
      running: make("span", "running"),
      reasons: make("div", "reasons"),
      overrides: make("div", "overrides"),
      trouble: make("div", "trouble", { role: "alert" }),
    };
    this.content = make("div", "bar", { role: "toolbar", ariaLabel: "ledgerbook", hidden: true });
    this.content.append(...Object.values(this.parts));
    this.node.append(this.content);
    // The notebook's layout does not ask its header how high it is.
    const sizes = new ResizeObserver(() => this.#fit());
    sizes.observe(this.content);
    this.disposed.connect(() => sizes.disconnect());
  }

  get isBusy() {
    const { commands, running } = this.#state;
    return Boolean(commands?.run?.going || running?.length || this.#preview?.isAwaited);
  }

  #fit() {
    const height = this.content.offsetHeight;
    this.node.style.minHeight = `${height}px`;
    BoxPanel.setSizeBasis(this, height);
    this.parent?.fit();
  }

  // `state` is the server's, and `failure` says why the server gave none.
  showState(state, failure, kernelTrouble) {
    if (!failure) this.#state = state ?? {};
    const { step, run, arms = [], reasons = [], overrides = [], running = [], commands = {} } = this.#state;
    const name = failure ? "unknown" : this.#state.state;
    const isGoing = Boolean(commands.run?.going);
    const parts = this.parts;
    this.content.hidden = !this.#state.state;
    this.content.dataset.state = name ?? "";
    setText(parts.state, name && name[0].toUpperCase() + name.slice(1));
    setText(parts.step, step && `${arms.length > 1 ? "" : `${step} `}in the run ${run}`);
    this.#listArms(arms, step);
    parts.run.hidden = !step || isGoing;
    parts.stop.hidden = !isGoing;
    parts.preview.hidden = !step;
    parts.add.hidden = name !== "no step";
    parts.forget.hidden = !this.#state.can_forget || isGoing;

    const [first] = running;
    parts.progress.hidden = !isGoing && !first;
    if (first?.n_cells) Object.assign(parts.progress, { max: first.n_cells + 1, value: first.cell });
    else parts.progress.removeAttribute("value");
    setText(parts.running, running.map((each) => each.text).join("; ") || (isGoing && (commands.run.line || "Starting")));
    setText(parts.reasons, !failure && reasons.length && sentence(reasons.join("; ")));
    setText(parts.overrides, overrides.length && sentence(overrides.join("; ")));
    const errors = [name !== "fresh" && commands.run?.error, commands.preview?.error];
    const troubles = [failure, this.#refusal, ...errors, this.#state.saving, kernelTrouble];
    setText(parts.trouble, troubles.filter(Boolean).join("\n"));
    this.#showPreview(commands.preview);
  }

  #listArms(arms, step) {
    const list = this.parts.arms;
    list.hidden = arms.length < 2;
    if ([...list.options].map((option) => option.value).join() !== arms.join()) {
      list.replaceChildren(...arms.map((arm) => new Option(arm)));
    }
    list.value = arms.includes(this.live.arm) ? this.live.arm : step;
    if (!list.hidden && list.nextSibling !== this.parts.step) this.parts.step.before(list);
  }

  #chooseArm() {
    this.live.arm = this.parts.arms.value;
    this.live.refresh();
  }

  async #act(action) {
    this.#refusal = null;
    await action().catch((error) => (this.#refusal = error.message));
    this.live.refresh();
  }

  #post(action, fields = {}) {
    const name = this.parts.arms.value || this.#state.step;
    return this.live.server.post(action, this.live.file.path, { name, ...fields });
  }

  async #save() {
    if (this.live.panel.model.dirty) await this.live.file.save();
  }

  async #run(resets) {
    await this.#save();
    await this.#post("run", { resets });
  }

  async #forget() {
    const { button } = await showDialog({
      title: "Forget the overrides?",
      body: `The run ${this.#state.run} forgets every --set, for all its steps, and this step runs.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: "Forget and run" })],
    });
    if (button.accept) await this.#run(true);
  }

  async #add() {
    const question = { title: "Add as a step", label: "Its name, as STUDY.STEP", text: this.#state.suggestion };
    const { value } = await InputDialog.getText(question);
    if (!value) return;
    await this.#save();
    await this.#post("add", { name: value.trim() });
  }

  async #openPreview() {
    const wanted = `${this.#state.step} ${this.#state.run}`;
    if (this.#preview?.wanted === wanted && this.#state.commands.preview?.going) {
      return this.#preview.tab && this.shell.activateById(this.#preview.tab.id);
    }
    const earlier = this.#preview?.tab;
    this.#preview = null;
    earlier?.dispose();
    await this.#save();
    await this.#post("preview");
    await this.live.refresh();
    this.#preview = { wanted, isAwaited: true };
  }

  #showPreview(command) {
    const preview = this.#preview;
    if (preview?.isAwaited && (command?.address || !command?.going)) {
      preview.isAwaited = false;
      if (command?.address) this.#openTab(preview, command.address);
    }
    this.parts.preview.disabled = Boolean(preview?.isAwaited);
  }

  #openTab(preview, address) {
    const content = new IFrame({ sandbox: ["allow-scripts", "allow-same-origin", "allow-downloads", "allow-popups"] });
    content.url = address;
    const tab = (preview.tab = new MainAreaWidget({ content }));
    tab.id = `ledgerbook-preview-${this.live.panel.id}`;
    Object.assign(tab.title, { label: `Preview of ${this.#state.step}`, caption: address, closable: true });
    tab.disposed.connect(() => {
      if (this.#preview !== preview) return;
      this.#preview = null;
      this.#post("stop-preview").catch(console.error);
    });
    this.shell.add(tab, "main", { mode: "split-right", ref: this.live.panel.id, activate: false });
  }
}
