defaults:
  event.converting.failure.handling.mode: warn
strings:
  event.converting.failure.handling.mode: skip
  decimal.handling.mode: string
  time.precision.mode: isostring
