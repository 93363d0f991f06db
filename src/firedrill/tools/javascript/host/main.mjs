// The process that hosts Tools: it answers the runner's requests, one at a time, until the socket closes.
import { receive, send } from "./channel.mjs";
import { callHandler } from "./handlers.mjs";
import { pin } from "./pin.mjs";
import { PLAIN_IMPORTS, Program } from "./program.mjs";
import { framesOf, headline, Mistake } from "./traces.mjs";

const programs = new Map();
const instances = new Map();
const original = new Set(Reflect.ownKeys(globalThis));
let owner = { globals: [] };

// What a Tool adds to `globalThis` belongs to its instance, like its module state.
// A `vm` context for each would do that too, but then `URL`, `TextEncoder` and `structuredClone` would hand it objects
// from another realm, for which `instanceof` is false.
function giveGlobalsTo(instance) {
  if (instance === owner) return;
  const added = Reflect.ownKeys(globalThis).filter((key) => !original.has(key));
  owner.globals = added.map((key) => [key, Reflect.getOwnPropertyDescriptor(globalThis, key)]);
  for (const key of added) Reflect.deleteProperty(globalThis, key);
  for (const [key, descriptor] of instance.globals) Reflect.defineProperty(globalThis, key, descriptor);
  owner = instance;
}

async function load(id, key, definition, liveIds) {
  const live = new Set(liveIds);
  for (const known of instances.keys()) if (!live.has(known)) instances.delete(known);
  if (definition) programs.set(key, new Program(definition));
  const instance = { program: programs.get(key), globals: [] };
  giveGlobalsTo(instance);
  try {
    instance.behavior = await instance.program.instantiate();
  } catch (error) {
    throw error instanceof Mistake ? error : asMistake(error, instance.program);
  }
  instances.set(id, instance);
  const sections = ["operations", "subscriptions", "http", "callbacks"];
  return Object.fromEntries(sections.map((name) => [name, Object.keys(instance.behavior[name] ?? {})]));
}

function asMistake(error, program) {
  const [{ path, line, column } = {}] = framesOf(error, program);
  const isComputedImport = error?.code === "ERR_VM_DYNAMIC_IMPORT_CALLBACK_MISSING";
  return new Mistake(isComputedImport ? PLAIN_IMPORTS : headline(error), { path, line, column });
}

async function prepare(kind, values) {
  await new Promise(setImmediate); // handlers never yield, so Node does its housekeeping here
  try {
    return ["return", kind === "pin" ? pin(...values) : await load(...values)];
  } catch (error) {
    return ["mistake", { message: error.message, ...error.place }];
  }
}

function call(kind, [id, ...values]) {
  const instance = instances.get(id);
  giveGlobalsTo(instance);
  return callHandler(instance, kind, ...values);
}

// A handler that left a promise or a timer behind has had its answer; what they throw must not end other worlds.
process.on("unhandledRejection", () => {});
process.on("uncaughtException", () => {});

try {
  for (;;) {
    const [kind, ...values] = receive();
    send(kind === "pin" || kind === "load" ? await prepare(kind, values) : call(kind, values));
  }
} catch (error) {
  console.error(error);
  process.exit(1);
}
