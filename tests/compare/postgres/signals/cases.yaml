incremental:
  until: the last item
  snapshot.mode: no_data
  signal.data.collection: public.signals
  read.only: true
  table.exclude.list: public.shelves
  replica.identity.autoset.values: public.wide.*:FULL
blocking:
  until: the last shelf
  snapshot.mode: no_data
  signal.data.collection: public.signals
  read.only: true
  table.exclude.list: public.items
