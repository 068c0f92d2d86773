//! Oracle change data capture through WebAssembly plugins to Avro on Kafka.
fn main() {}
