schemaVersion: 1
target:
  id: agent
  kind: module
  module: agents.py
  bindings: [direct]
  timeoutMs: 600000
  environment: {AGENT: replay}
