"""Runs moto's server, without two costs that grow with a queue's length for each message."""

import time

from moto import server
from moto.sqs import models

# It is asked for each message of a queue, several times a request.
models.unix_time_millis = lambda: time.time() * 1000
# No message of a test gets to be days old.
models.SQSBackend.is_message_valid_based_on_retention_period = lambda *_: True

server.main()
