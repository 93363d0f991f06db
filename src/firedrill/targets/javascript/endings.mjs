// How the agent's code ended, as a message for the runner.
import { inspect } from "node:util";

const OURS = new URL("../../", import.meta.url).href;

// A failure with a code of its own, such as `target.ATTACHMENT_NOT_FOUND`.
export class Failure extends Error {
  constructor(reason, message) {
    super(message);
    Object.assign(this, { name: "TargetError", code: `target.${reason}` });
  }
}

export function outputOf(value) {
  if (value === undefined) return ["return"];
  try {
    return ["return", JSON.parse(wellFormed(JSON.stringify(value, refuseLosses)))];
  } catch (error) {
    throw new Failure("INVALID_OUTPUT", `The agent must return JSON or nothing. ${error.message}`);
  }
}

// JSON text escapes only a surrogate that stands alone, as when a reply was cut inside an emoji.
const wellFormed = (json) => json.replace(/\\(ud[89a-f]..|.)/g, (escape) => (escape.length > 2 ? "\ufffd" : escape));

function refuseLosses(key, value) {
  const isFinite = typeof value !== "number" || Number.isFinite(value);
  if (isFinite && !["function", "symbol", "bigint"].includes(typeof value)) return value;
  throw new TypeError(`It returned ${inspect(value)}${key && ` under "${key}"`}.`);
}

const cut = (text, length) => Buffer.from(text.slice(0, length)).toString(); // which mends a split character

export function failureOf(error) {
  if (error instanceof Failure) return ["throw", error.code.slice("target.".length), error.message, {}];
  const isError = error instanceof Error;
  const errorName = isError ? String(error.name) : typeof error;
  const members = error instanceof AggregateError ? ` [${error.errors.join("; ")}]` : "";
  const message = isError ? `${errorName}: ${error.message}${members}` : `The agent threw ${inspect(error)}`;
  const lines = String(isError ? error.stack : message).split("\n");
  const traceback = lines.filter((line) => !line.includes(OURS) && !/^ +at .*\bnode:/.test(line)).join("\n");
  return [
    "throw",
    "EXECUTION_FAILED",
    cut(message.replace(/\s+/g, " "), 500),
    { errorName, traceback: cut(traceback, 16000) },
  ];
}
