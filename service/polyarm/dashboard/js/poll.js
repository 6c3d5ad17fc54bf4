const USUAL_PAUSE_MS = 1_000;

/**
 * Run `task` again and again until `signal` aborts, never twice at once and not while the tab is hidden.
 * Returns a function that asks for the next run at once.
 */
export function poll(signal, task, usualPause = USUAL_PAUSE_MS) {
  let isWanted = true;
  /** @type {(value?: unknown) => void} */
  let wake = () => {};
  const hurry = () => {
    isWanted = true;
    wake();
  };

  async function loop() {
    while (!signal.aborted) {
      const started = performance.now();
      if (isWanted || !document.hidden) {
        isWanted = false;
        await task();
      }
      // Slow answers get long pauses, so that watching a large experiment does not burden the service.
      const pause = Math.min(Math.max(5 * (performance.now() - started), usualPause), 15 * usualPause);
      if (isWanted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, pause);
      });
    }
  }

  document.addEventListener("visibilitychange", hurry, { signal });
  loop();
  return hurry;
}
