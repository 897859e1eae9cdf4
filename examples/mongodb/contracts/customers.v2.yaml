# What consumers were promised: one address, and money as a double. It holds before, during and after the migration.
name: customers
version: 2
from: mongo.shop.customers
key: [id]
schema: customers.v2.avsc
chains:
  - steps:
      - rename: {_id: id}
      - when: has(row.addresses)                  # documents that have the array
        set: {address: 'row.addresses[0]'}
      - when: bsonType(row.balance) == "decimal"  # and, apart from that, those with exact money
        set: {balance: double(row.balance)}
