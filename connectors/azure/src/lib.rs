//! The source and sink for Azure Storage queues.
