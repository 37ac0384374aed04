//! Kafka's wire format: messages, record batches, error codes and ids.
