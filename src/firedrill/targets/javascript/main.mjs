// The process of a module target: it runs the runner's requests side by side, and says how each ended.
import { spawnSync } from "node:child_process";
import module from "node:module";
import { Socket } from "node:net";
import { pathToFileURL } from "node:url";
import { send } from "../../tools/javascript/host/channel.mjs";
import { contextOf, drivers } from "./context.mjs";
import { Failure, failureOf, outputOf } from "./endings.mjs";
import { delaysOfWork } from "./timers.mjs";

const OUR_RESOURCES = ["PipeWrap", "TTYWrap", "TCPServerWrap", "MessagePort"];
const turns = new Map();
let exports;

const REQUESTS = {
  async act(number, { root, path, name }, invocation, access) {
    const turn = { controller: new AbortController() };
    const crashed = new Promise((_, reject) => (turn.crash = reject));
    turns.set(number, turn);
    const run = async () => {
      const agent = callable(await (exports ??= imported(root, path)), name, path);
      return agent(invocation, contextOf(number, turn.controller.signal, access));
    };
    return Promise.race([run(), crashed]).finally(() => turns.delete(number));
  },
  // What would keep Node from exiting, as in production: no timer that is unref'd, and no idle connection.
  running: () => ({
    kinds: process.getActiveResourcesInfo().filter((kind) => !OUR_RESOURCES.includes(kind)),
    delays: delaysOfWork(),
  }),
  abort: (number) => turns.get(number)?.controller.abort(),
  registered: (number) => drivers[number].registered(),
  abortDriver: (number) => drivers[number].controller.abort(),
  async drive(number, step, context) {
    const driver = drivers[number];
    driver.controller = new AbortController();
    const file = await driver.steps[step]({ ...context, signal: driver.controller.signal });
    return step === "screenshot" || step === "stopVideo" ? file : undefined;
  },
};

async function installHooks(root) {
  if (parseInt(process.versions.node) < 26) return module.register("./hooks.mjs", import.meta.url, { data: root });
  const { initialize, resolve, load } = await import("./hooks.mjs");
  initialize(root);
  module.registerHooks({ resolve, load });
}

async function imported(root, path) {
  await installHooks(root);
  return import(pathToFileURL(path)).catch((error) => {
    // Node gives no place for a syntax error in an ES module, but its command line does.
    if (error instanceof SyntaxError && error.stack.startsWith("SyntaxError") && /\.m?js$/.test(path)) {
      const { stderr } = spawnSync(process.execPath, ["--check", path], { encoding: "utf8" });
      error.message += ` (${/^.+:\d+$/m.exec(stderr)?.[0] ?? `while loading ${path} or what it imports`})`;
    }
    throw error;
  });
}

function callable(namespace, name, path) {
  const commonJs = namespace.default;
  const agent = [namespace[name], commonJs?.[name]].find((value) => typeof value === "function");
  if (agent) return agent;
  const message = `${path} exports no function "${name}". Export one, or name it with \`export\` in the target's file.`;
  throw new Failure("EXPORT_NOT_CALLABLE", message);
}

async function serve(line) {
  const [number, kind, values] = JSON.parse(line);
  const ending = await (async () => outputOf(await REQUESTS[kind](...values)))().catch(failureOf);
  send(["done", number, ending]);
}

// Unhandled rejections come here too. Between interactions there is nothing to fail.
process.on("uncaughtException", (error) => {
  const turn = [...turns.values()].at(-1);
  turn ? turn.crash(error) : console.error(error);
});

let partial = "";
new Socket({ fd: Number(process.argv[3]), writable: false })
  .setEncoding("utf8")
  .on("data", (text) => {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    lines.forEach(serve);
  })
  .on("close", () => process.exit(0));
