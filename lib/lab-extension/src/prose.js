// Draws the Markdown of a document with its values. It changes what is drawn, and never the cell.

import { MimeModel, RenderedMarkdown } from "@jupyterlab/rendermime";

const MARKDOWN = "text/markdown";
const MAY_HAVE_MARKUP = /[{}]|%\w+%|<\s*(value|parameter|status)\b/;

// The documents that have some passage to fill in.
export const withMarkup = new Set();

// One request serves all the passages of a document, and one is under way at a time.
export class LiveDocument {
  renderers = new Set();
  #latest = Promise.resolve();
  #isQueued = false;

  // `file` has the document's path.
  constructor(server, file) {
    this.server = server;
    this.file = file;
  }

  get isVisible() {
    return [...this.renderers].some((each) => each.node.offsetParent);
  }

  follow(renderer, isWanted) {
    isWanted ? this.renderers.add(renderer) : this.renderers.delete(renderer);
    this.renderers.size ? withMarkup.add(this) : withMarkup.delete(this);
  }

  cellOf() {
    return null;
  }

  show() {}

  refresh() {
    if (!this.#isQueued) {
      this.#isQueued = true;
      const pause = () => new Promise((resolve) => setTimeout(resolve, 10));
      this.#latest = this.#latest.then(pause).then(() => this.#refresh()).catch(console.error);
    }
    return this.#latest;
  }

  async #refresh() {
    this.#isQueued = false;
    const asked = [...this.renderers].map((renderer) => [renderer, renderer.source]);
    const passages = asked.map(([renderer, text]) => ({ text, cell: this.cellOf(renderer) }));
    // Without an answer, the markup is shown in place of numbers that may be old.
    const answer = await this.server
      .ask("shown", this.file.path, passages)
      .catch((error) => ({ failure: error.message }));
    this.show(answer);
    const current = ([renderer, text], at) => renderer.source === text && renderer.draw(answer?.texts?.[at] ?? text);
    await Promise.all(asked.map(current));
  }
}

class LiveMarkdown extends RenderedMarkdown {
  constructor(options, live) {
    super(options);
    this.live = live;
  }

  async render(model) {
    this.source = String(model.data[MARKDOWN]);
    this.isTrusted = model.trusted;
    this.drawn = null;
    const isLive = Boolean(this.live.file?.path) && MAY_HAVE_MARKUP.test(this.source);
    this.live.follow(this, isLive);
    await (isLive ? this.live.refresh() : this.draw(this.source));
  }

  async draw(text) {
    if (text === this.drawn || this.isDisposed) return;
    this.drawn = text;
    await super.render(new MimeModel({ data: { [MARKDOWN]: text }, trusted: this.isTrusted }));
  }

  dispose() {
    this.live.follow(this, false);
    super.dispose();
  }
}

// `documentOf` is given the options of each new renderer.
export function drawLive(rendermime, documentOf) {
  rendermime.addFactory({
    ...rendermime.getFactory(MARKDOWN),
    createRenderer: (options) => new LiveMarkdown(options, documentOf(options)),
  });
}
