# What consumers were promised. It holds before, during and after the split of full_name.
name: customers
version: 2
from: shop.public.customers
key: [id]
schema: customers.v2.avsc
chains:
  - when: has(row.first_name)   # rows that the migration has reached
    steps:
      - set: {name: 'row.first_name + " " + row.last_name'}
  - steps:                      # rows that it has not
      - rename: {full_name: name}
