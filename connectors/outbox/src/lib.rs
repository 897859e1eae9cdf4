//! The outbox that is published to several destinations, over any database.
