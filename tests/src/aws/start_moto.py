"""Runs moto's server, mended where it departs from SQS or slows down with a queue's length."""

import threading
import time

from moto import server
from moto.sqs import models

lock = threading.RLock()
frozen = threading.local()
receive_once = models.SQSBackend.receive_message


def receive(backend, name, count, wait, *more):
    """Moto frees a FIFO group only as it meets the last message that came back, and gives that one first.

    Its long poll also judges by the groups that were in flight when it began.
    """
    end = time.time() + wait
    while True:
        with lock:
            frozen.time = time.time()
            try:
                in_flight = backend.get_queue(name).pending_messages
                in_flight.difference_update([message for message in in_flight if message.visible])
                found = receive_once(backend, name, count, 0, *more)
            finally:
                frozen.time = None
        if found or time.time() >= end:
            return found
        time.sleep(0.05)


def alone(call):
    def locked(*arguments, **named):
        with lock:
            return call(*arguments, **named)

    return locked


models.SQSBackend.receive_message = receive
for method in ["change_message_visibility_batch", "delete_message_batch", "send_message"]:
    setattr(models.SQSBackend, method, alone(getattr(models.SQSBackend, method)))
# It is asked for each message of a queue, several times a request.
models.unix_time_millis = lambda: (getattr(frozen, "time", None) or time.time()) * 1000
# No message of a test gets to be days old.
models.SQSBackend.is_message_valid_based_on_retention_period = lambda *_: True

server.main()
