// What a Tool gets from `@firedrill-run/tool-sdk`.
import { isObject } from "./json.mjs";

export class ToolFailure extends Error {
  constructor({ code, message, retryable = false, details }) {
    if (typeof code !== "string" || !/^[A-Z][A-Z0-9_]*$/.test(code)) {
      throw new TypeError(`A failure needs a code such as NOT_FOUND, not ${JSON.stringify(code)}.`);
    }
    if (typeof message !== "string" || !message) throw new TypeError(`The failure ${code} needs a message.`);
    super(message);
    Object.assign(this, { code, retryable, details, name: "ToolFailure" });
  }
}

export const isToolFailure = (value) => value instanceof ToolFailure;

// Each section maps ids to a function, or to an object of exactly these functions.
const SECTIONS = { operations: null, subscriptions: null, http: ["decode", "encode"], callbacks: ["encode"] };

export function defineToolBehavior(behavior) {
  if (!isObject(behavior?.operations)) throw new TypeError("A Tool's behaviour must be an object with `operations`.");
  for (const [name, section] of Object.entries(behavior)) {
    if (!Object.hasOwn(SECTIONS, name)) {
      throw new TypeError(`A Tool's behaviour has no "${name}": only ${Object.keys(SECTIONS).join(", ")}.`);
    }
    if (section !== undefined) checkSection(name, section);
  }
  return behavior;
}

function checkSection(name, section) {
  if (!isObject(section)) throw new TypeError(`${name} must be an object with a key for each id.`);
  const members = SECTIONS[name];
  for (const [id, entry] of Object.entries(section)) {
    if (members ? !hasExactly(entry, members) : typeof entry !== "function") {
      throw new TypeError(`${name}["${id}"] must be ${members ? `{ ${members.join(", ")} }` : "a function"}.`);
    }
  }
}

const hasExactly = (entry, members) =>
  isObject(entry) &&
  Object.keys(entry).every((key) => members.includes(key)) &&
  members.every((member) => typeof entry[member] === "function");
