//! Avro formats, the schema registry, Kafka and files.
