// Repeats a task while the tab is in view.

const POLL_MS = 5000;

/** Runs `task` at once, and after each pause until `signal` aborts. Two runs never overlap. */
export async function poll(task, signal) {
  while (!signal?.aborted) {
    await task();
    do await pause();
    while (document.hidden && !signal?.aborted);
  }
}

/** Ends early when the tab comes back into view. */
function pause() {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, POLL_MS);
    document.addEventListener("visibilitychange", wake);

    function wake() {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    }
  });
}
