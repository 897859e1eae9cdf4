# For the table after the split. Each field is filled from the column of its name, so it needs no chains.
name: customers
version: 3
from: shop.public.customers
key: [id]
schema: customers.v3.avsc
