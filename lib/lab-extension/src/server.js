// Asks ledgerbook.lab.server, which decides all that is shown.

import { ServerConnection } from "@jupyterlab/services";

export class Server {
  // The server's default, until the user chooses another.
  run = null;
  // Those of the open notebooks; see notebook.js.
  notebooks = new Set();

  constructor(services) {
    this.services = services;
  }

  // With real-time collaboration, a path begins with the name of a drive.
  localPath(path) {
    return this.services.contents.localPath(path);
  }

  // The answer is null outside a project. A refusal is thrown with the server's message.
  async post(question, path, fields = {}) {
    const settings = this.services.serverSettings;
    const body = JSON.stringify({ path: this.localPath(path), run: this.run, ...fields });
    const address = `${settings.baseUrl}ledgerbook/${question}`;
    const response = await ServerConnection.makeRequest(address, { method: "POST", body }, settings);
    const answer = await response.json().catch(() => null);
    if (response.status === 404) return null; // The server's extension is switched off.
    if (!response.ok) throw new Error(answer?.message ?? `The server answers ${response.status}.`);
    return answer;
  }

  // The question is answered for the notebooks as they are on screen.
  ask(question, path, passages) {
    const ready = [...this.notebooks].filter((each) => each.panel.context.isReady);
    return this.post(question, path, { passages, notebooks: ready.map((each) => each.described()) });
  }
}
