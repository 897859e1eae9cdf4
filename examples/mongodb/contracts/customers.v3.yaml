# The new shape, also for the documents that the migration has not reached.
name: customers
version: 3
from: mongo.shop.customers
key: [_id]
schema: customers.v3.avsc
chains:
  - steps:
      - when: '!has(row.addresses)'
        set: {addresses: '[row.address]'}
      - when: bsonType(row.balance) == "double"
        set: {balance: 'round(decimal(row.balance), 2)'}
