//! The formats, judged by `apache-avro`.
