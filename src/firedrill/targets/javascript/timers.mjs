// Tells the timers with which an agent puts work off from those that only limit a wait.
import module from "node:module";
import timers from "node:timers";
import promises from "node:timers/promises";

const GIVES_UP = /\b(rej|reject|abort|throw|destroy|kill|exit|\w*Error)\b/;
const pending = new Map(); // from a timer or a promise to its delay in milliseconds

/** Return the delays of the timers that the project's own code has set, and that would keep Node running. */
export function delaysOfWork() {
  const waiting = [...pending].filter(([timer]) => !timer._destroyed && (timer.hasRef?.() ?? true));
  return waiting.map(([, delay]) => delay);
}

function isCalledByTheProject(wrapper) {
  const site = {};
  Error.captureStackTrace(site, wrapper);
  return !/node_modules|node:/.test(String(site.stack).split("\n")[1] ?? "node:");
}

/** Wrap a `setTimeout`. `delayIfWork` takes its arguments, and returns false for a timer that is no work. */
function noting(original, delayIfWork) {
  function setTimeout(...values) {
    const timer = original(...values);
    const delay = delayIfWork(...values);
    if (delay !== false && isCalledByTheProject(setTimeout)) {
      pending.set(timer, Number(delay) || 0);
      if (timer.finally) return timer.finally(() => pending.delete(timer));
    }
    return timer;
  }
  return Object.defineProperties(setTimeout, Object.getOwnPropertyDescriptors(original));
}

globalThis.setTimeout = timers.setTimeout = noting(timers.setTimeout, (callback, delay, value) => {
  const givesUp = value instanceof Error || GIVES_UP.test(String(callback));
  return !givesUp && delay;
});
promises.setTimeout = noting(promises.setTimeout, (delay, _, options) => options?.ref !== false && delay);
module.syncBuiltinESMExports();
