//! The source and sink for another Kafka cluster.
