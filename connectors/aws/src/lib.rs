//! The Amazon SQS source and sink, and the SNS sink.
