// Waits that end early, by throwing, when their signal is aborted.

function until(signal, start) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort, { once: true });
    start(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    });
  });
}

export const pause = (milliseconds, signal) =>
  until(signal, (done) => setTimeout(done, milliseconds));

/** Waits until somebody can see this tab. */
export async function visible(signal) {
  while (document.hidden) {
    await until(signal, (done) =>
      document.addEventListener("visibilitychange", done, { once: true }),
    );
  }
}

/** Runs a loop in the background. Being aborted is its usual end. */
export function background(signal, loop) {
  loop().catch((error) => {
    if (!signal.aborted) reportError(error);
  });
}
