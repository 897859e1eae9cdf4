//! The AMQP 1.0 source and sink, for ActiveMQ and Azure Service Bus.
