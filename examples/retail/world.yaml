schemaVersion: 1
id: tau2-retail
actors:
  - {id: support, grants: [retail.*]}
data:
  - {packageId: retail, namespace: products, file: db.json, pointer: /products}
  - {packageId: retail, namespace: users, file: db.json, pointer: /users}
  - {packageId: retail, namespace: orders, file: db.json, pointer: /orders}
