//! Brokers, outboxes and the relay between them.
