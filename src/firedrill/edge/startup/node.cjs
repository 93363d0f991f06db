// Node loads this as a program of the agent's starts. It leads every connection to the proxy, as the Python hooks do.
"use strict";
const childProcess = require("node:child_process");
const channels = require("node:diagnostics_channel");
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const net = require("node:net");
const tls = require("node:tls");

const PROXY_HOST = "127.0.0.1";
const OUR_VARIABLES = /^((https?|all|no)_proxy|FIREDRILL_EDGE|GIT_HTTP_PROXY_AUTHMETHOD)$|_CA_BUNDLE$|^(SSL_CERT_FILE|GIT_SSL_CAINFO|SYSTEM_WGETRC)$/i;
const MODEL_PATH = /(\/(completions|responses|embeddings|v1\/models|v1\/messages|converse(-stream)?|api\/(chat|generate|embed)|moderations|count_tokens|rerank|audio\/speech|images\/generations)|enerateContent)(\?|$)/;
const MODEL_SOCKET = /\/(v1|openai)\/(realtime|responses)(\?|$)|BidiGenerateContent|[?&]model=/;
const OWN_TLS_OPTIONS = ["ca", "cert", "key", "pfx", "secureContext", "checkServerIdentity", "socket"];
const TRUSTS_PROXY = "firedrill";

const given = { ...process.env };
const [token, allowed, served, proxyPort] = (given.FIREDRILL_EDGE ?? "").split(" ");
const connect = net.Socket.prototype.connect;
const diverted = new WeakMap(); // to where each was going, or to nothing if that was a proxy
const modelPorts = new Set(); // on loopback
const gateways = new Map(); // models that the proxy would not know of, as [host, port] by address
const opened = new Set(); // the addresses of connections that were not opened for a model, and "-" for a proxy
const noted = new Set(Object.entries(given).flatMap(([name, url]) => (/^FIREDRILL_\w+_URL$/.test(name) ? portOf(url) : [])));

function portOf(url) {
  return Number(/:(\d+)(\/\w*)?$/.exec(url ?? "")?.[1]);
}

function normalHost(host) {
  return String(host || "localhost").toLowerCase().replace(/^\[|\]$|\.$/g, "");
}

function isLoopback(host) {
  if (net.isIP(host)) return /^((::ffff:)?127\.|(::1?|0\.0\.0\.0)$)/.test(host);
  return /(^|\.)localhost$/.test(host) || host === require("node:os").hostname().toLowerCase();
}

function matches(patterns, host) {
  const names = patterns.split(",").filter(Boolean).map((pattern) => normalHost(pattern.replace(/:\d+$/, "")));
  return names.some((name) => name === host || (name.startsWith("*") && host.endsWith(name.slice(1))));
}

const isIntercepted = (host) => !isLoopback(host) && (matches(served, host) || !matches(allowed, host));
const isProxy = (port) => Object.keys(process.env).some((name) => /^(https?|all)_proxy$/i.test(name) && portOf(process.env[name]) === port);

// The line goes straight to the descriptor, so that it comes before TLS and before whatever is queued.
function greet(socket, verb, host, port) {
  const line = `FIREDRILL ${verb} ${token} ${encodeURI(host)} ${port}\n`;
  socket.prependOnceListener("connect", () => fs.writeSync(socket._handle.fd, line));
}

function note(host, port) {
  if (noted.has(port)) return;
  noted.add(port);
  tell("note", host, port);
}

function tell(verb, host, port) {
  const socket = new net.Socket().on("error", () => {}).resume();
  greet(socket, verb, host, port);
  connect.call(socket, { host: PROXY_HOST, port: Number(proxyPort) });
}

function connectThroughProxy(...args) {
  const [options, listener] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
  const [host, port] = [normalHost(options.host), Number(options.port)];
  if (options.path || !port) return connect.apply(this, args);
  const isForProxy = isLoopback(host) && isProxy(port);
  if (isLoopback(host) && !isForProxy && !modelPorts.has(port)) {
    note(host, port);
    return connect.apply(this, args);
  }
  diverted.set(this, isForProxy ? undefined : host);
  if (isForProxy) {
    opened.add("-");
    for (const gateway of gateways.values()) tell("unread-model", ...gateway);
    greet(this, "open", "-", 0);
  } else if (gateways.has(`${host}:${port}`)) {
    greet(this, "open-model", host, port);
  } else {
    opened.add(`${host}:${port}`);
    greet(this, "open", host, port);
  }
  const toProxy = { ...options, host: PROXY_HOST, port: Number(proxyPort), family: 4, localAddress: undefined };
  return connect.call(this, toProxy, listener ?? undefined);
}

// Have a request read if it is for a model on loopback or at an allowed host. A replay is told if it may not be.
function see(protocol, host, givenPort, path, isUpgrade) {
  if (!(isUpgrade ? MODEL_SOCKET : MODEL_PATH).test(path) || isIntercepted(host)) return;
  const port = Number(givenPort || (protocol === "http:" ? 80 : 443));
  const address = `${host}:${port}`;
  if (!isLoopback(host)) {
    gateways.set(address, [host, port]);
    if (opened.has(address) || opened.has("-")) tell("unread-model", host, port);
  } else if (protocol === "http:") {
    modelPorts.add(port);
    if (isUpgrade) gateways.set(address, [host, port]);
  } else {
    tell("unread-model", host, port);
  }
}

// Both `fetch` and `http` say what they will ask for before they connect.
function watchForModels() {
  channels.subscribe("undici:request:create", ({ request }) => {
    const origin = new URL(request.origin);
    see(origin.protocol, normalHost(origin.hostname), origin.port, request.path, request.upgrade);
  });
  const { addRequest } = require("node:http").Agent.prototype;
  require("node:http").Agent.prototype.addRequest = function (request, options, ...rest) {
    see(this.protocol, normalHost(options.host), options.port, request.path);
    return addRequest.call(this, request, options, ...rest);
  };
  for (const name of ["http", "https"]) {
    const client = require(`node:${name}`);
    const { request } = client;
    client.request = (options, ...rest) => {
      const isUpgrade = Object.keys(options?.headers ?? {}).some((header) => /^upgrade$/i.test(header));
      if (isUpgrade) see(`${name}:`, normalHost(options.hostname ?? options.host), options.port, options.path, true); // it may have no agent
      return request(options, ...rest);
    };
  }
}

// Whether the proxy can verify a gateway as this client would have.
function mayHandOver(options) {
  const { host, port, servername, rejectUnauthorized, ALPNProtocols } = options;
  if (!gateways.has(`${normalHost(host)}:${port}`) || (servername && servername !== host)) return false;
  if (ALPNProtocols && !String(ALPNProtocols).includes("http/1.1")) return false;
  const verifies = rejectUnauthorized !== false && process.env.NODE_TLS_REJECT_UNAUTHORIZED !== "0";
  return verifies && !OWN_TLS_OPTIONS.some((name) => options[name]);
}

// Whether the proxy itself answers this handshake. If it only passes the bytes on, the real host must be verified.
function endsAtProxy({ socket, path, host, servername, ALPNProtocols }) {
  if (socket ? !diverted.has(socket) : path) return false;
  if (ALPNProtocols && !String(ALPNProtocols).includes("http/1.1")) return false;
  const names = socket ? [diverted.get(socket), servername || host] : [host || "localhost", servername];
  const known = names.filter(Boolean).map(normalHost);
  return known.length > 0 && known.every(isIntercepted);
}

// Node reads its roots as it starts, before there is an authority. The peer is the proxy on loopback, and needs no proof.
function trustingProxy(connectSecurely) {
  return (...args) => {
    const [first, listener] = net._normalizeArgs(args);
    const options = Object.assign({}, first, ...args.slice(1).filter((value) => typeof value === "object"));
    if (mayHandOver(options)) options.ALPNProtocols = ["http/1.1", TRUSTS_PROXY];
    else if (!endsAtProxy(options)) return connectSecurely(...args);
    const socket = connectSecurely({ ...options, rejectUnauthorized: false }, listener ?? undefined);
    return socket.prependOnceListener("secureConnect", () => Object.assign(socket, { authorized: true, authorizationError: null }));
  };
}

// A child may be given only a few variables, as MCP servers are.
function withOurVariables(env) {
  const ours = Object.fromEntries(Object.entries(given).filter(([name]) => OUR_VARIABLES.test(name)));
  const starting = (name, own, separator) => (env[name]?.includes(own) ? env[name] : [own, env[name]].filter(Boolean).join(separator));
  return { ...env, ...ours, PYTHONPATH: starting("PYTHONPATH", __dirname, ":"), NODE_OPTIONS: starting("NODE_OPTIONS", `--require "${__filename}"`, " ") };
}

function followChildren() {
  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const env = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s, 2)));
    return spawn.call(this, { ...options, envPairs: Object.entries(withOurVariables(env)).map((pair) => pair.join("=")) });
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const run = childProcess[name];
    childProcess[name] = (...args) => run(...args.map((value) => (value?.env ? { ...value, env: withOurVariables(value.env) } : value)));
  }
}

if (token) {
  net.Socket.prototype.connect = connectThroughProxy;
  tls.connect = trustingProxy(tls.connect);
  watchForModels();
  followChildren();
  syncBuiltinESMExports();
}
