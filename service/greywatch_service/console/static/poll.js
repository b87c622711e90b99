// Repeats a task, seldom while the tab is out of view.

const IN_VIEW_MS = 5000;
const HIDDEN_MS = 60_000;

/** Runs `task` at once, and after each pause until `signal` aborts. Two runs never overlap. */
export async function poll(task, signal) {
  while (!signal?.aborted) {
    await task();
    await pause();
  }
}

/** Ends early when the tab comes into view or leaves it. */
function pause() {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, document.hidden ? HIDDEN_MS : IN_VIEW_MS);
    document.addEventListener("visibilitychange", wake);

    function wake() {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    }
  });
}
