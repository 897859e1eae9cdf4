//! The RabbitMQ source and sink, over AMQP 0-9-1.
