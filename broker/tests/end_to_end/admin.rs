//! Settings that change while running, and Kafka's admin tools.
