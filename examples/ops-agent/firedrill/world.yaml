schemaVersion: 1
id: ops
