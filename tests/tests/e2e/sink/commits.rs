//! Commits that are too large for a link or a topic.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use orefine_tests::Kafka;

use super::{Pipeline, SCHEMA, administer, ids, insert};

/// Passes connections on to the broker at `bytes_a_second` each, and returns its own address.
fn slow_link(broker: &str, bytes_a_second: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (broker, address) = (broker.to_owned(), listener.local_addr().unwrap());
    // The broker advertises itself in its answers: the host, then the port in four bytes.
    let advertised = |port: u16| [&b"127.0.0.1"[..], &u32::from(port).to_be_bytes()].concat();
    let (theirs, ours) = (advertised(broker.rsplit(':').next().unwrap().parse().unwrap()), advertised(address.port()));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, theirs, ours) = (TcpStream::connect(&broker).unwrap(), theirs.clone(), ours.clone());
            pipe(&client, &server, move |bytes| {
                std::thread::sleep(Duration::from_secs(bytes.len() as u64) / bytes_a_second);
            });
            pipe(&server, &client, move |bytes| {
                while let Some(start) = bytes.windows(theirs.len()).position(|window| window == theirs) {
                    bytes[start..][..ours.len()].copy_from_slice(&ours);
                }
            });
        }
    });
    address.to_string()
}

/// Passes on whole requests or answers, each of which begins with its length.
fn pipe(from: &TcpStream, to: &TcpStream, on_bytes: impl Fn(&mut [u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    std::thread::spawn(move || {
        let mut length = [0; 4];
        while from.read_exact(&mut length).is_ok() {
            let mut message = [&length[..], &vec![0; u32::from_be_bytes(length) as usize]].concat();
            let passed = from.read_exact(&mut message[4..]).and_then(|()| {
                on_bytes(&mut message);
                to.write_all(&message)
            });
            if passed.is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

#[test]
fn after_a_timeout_less_is_sent_even_of_one_batch() {
    let (kafka, pipeline) = (Kafka::shared(), Pipeline::of_rows(0));
    // One transaction of 4 MB, which is one batch and takes the link four seconds.
    let statements: Vec<_> = (1..=10).map(|id| insert(id, &"x".repeat(400_000))).chain(["commit;".into()]).collect();
    pipeline.workspace.capture("capture", SCHEMA, &statements);
    let link = slow_link(&kafka.brokers, 1_000_000);
    let settings = "retry_for = '2m'\nproperties.'transaction.timeout.ms' = 3000";
    let log = pipeline.configure(&format!("[sink.kafka]\nbrokers = '{link}'\n{settings}")).run().succeeds().stderr;
    assert!(log.contains("CDC-1160") && log.contains("commits now hold at most"), "{log}");
    assert_eq!(ids(&pipeline.staff(kafka, None)), Vec::from_iter(1..=10));
}

#[test]
fn a_topic_that_takes_less_than_a_batch_works_also_if_it_is_found_late() {
    let kafka = Kafka::shared();
    let rows = Vec::from_iter((1..=200).map(|id| insert(id, &"x".repeat(1000))));
    let pipeline = Pipeline::new(SCHEMA, &rows);
    // A name that does not start like the pipeline's own topics is not looked at before its first record.
    let topic = format!("small.{}.STAFF", pipeline.name);
    administer(kafka, &["create", &topic, "max.message.bytes=10000"]);
    let sink = format!("[sink]\ntopic = 'small.{{name}}.{{table}}'\nkafka.brokers = '{}'", kafka.brokers);
    pipeline.configure(&sink).run().succeeds();
    let sent: Vec<_> = kafka.read(&pipeline.name, None).into_iter().filter(|record| record.topic == topic).collect();
    assert_eq!(ids(&sent), Vec::from_iter(1..=200));
}
