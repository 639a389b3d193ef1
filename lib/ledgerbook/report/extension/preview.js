// Loads the page again when `ledgerbook preview` has a newer one, and leaves its folds as they were.
// It also shows the steps that are running, and the curves of their jobs.
(() => {
  const version = document.currentScript.dataset.version;
  // A fold is known by its first line, since an edit may add others above it.
  const folds = () => {
    const seen = {};
    return [...document.querySelectorAll("details")].map((fold) => {
      const line = fold.textContent.trim().split("\n", 3).join();
      return [`${line} ${(seen[line] = (seen[line] ?? 0) + 1)}`, fold];
    });
  };
  addEventListener("pagehide", () => {
    sessionStorage.folds = JSON.stringify(folds().map(([name, fold]) => [name, fold.open]));
  });
  addEventListener("DOMContentLoaded", () => {
    const before = JSON.parse(sessionStorage.folds ?? "[]");
    const [byName, now] = [new Map(before), folds()];
    now.forEach(([name, fold], at) => {
      fold.open = byName.get(name) ?? (before.length === now.length ? before[at][1] : fold.open);
    });
  });

  const gone = Object.assign(document.createElement("div"), { id: "preview-gone", role: "alert" });
  gone.textContent = "The preview's server has stopped, so this page no longer follows your edits.";
  gone.style = "position:fixed;inset:auto 0 0;z-index:2000;padding:1em;background:#fde8e4;color:#7a1c0b";
  setInterval(async () => {
    const latest = await fetch("/version").then((answer) => answer.text()).catch(() => null);
    if (latest === null) return document.body.append(gone);
    gone.remove();
    if (latest !== version) location.reload();
  }, 250);

  const running = Object.assign(document.createElement("div"), { id: "preview-running", role: "status" });
  running.style = "position:fixed;inset:auto 0 0;z-index:1999;padding:.6em 1em;background:#e3eefa;color:#0b3c6b;white-space:pre-wrap";
  setInterval(async () => {
    running.textContent = await fetch("/running").then((answer) => answer.text()).catch(() => "");
    running.textContent ? document.body.append(running) : running.remove();
  }, 400);

  const curves = Object.assign(document.createElement("aside"), { id: "preview-curves" });
  curves.style = "padding:1em;border-bottom:1px solid #ccc;background:#fff;color:#222;font:14px/1.5 sans-serif";
  let drawn = "";
  const drawCurves = async () => {
    const latest = await fetch("/curves").then((answer) => answer.text()).catch(() => "");
    if (latest !== drawn) {
      curves.innerHTML = drawn = latest;
      latest ? document.body.prepend(curves) : curves.remove();
    }
    setTimeout(drawCurves, 2000);
  };
  drawCurves();
})();
