//! Workers that read change topics: how they scale, and what a record costs beside Kafka Connect's own parts.

use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use orefine_tests::workers::{ChangeTopic, Feed, TopicJudge, connect, optional};
use orefine_tests::{Kafka, Registry, Running, Workspace, unique_name};
use rdkafka::producer::Producer;
use serde_json::{Value, json};
use tiny_http::{Response, Server};
use xtask::guest::Toolchain;

use crate::measure::{cpu_seconds_of, peak_mib_of};
use crate::report::{at_least, at_most, figure, heading};

const PARTITIONS: i32 = 12;
const MASKED_RECORDS: i64 = 500_000;
const TOKENIZED_RECORDS: i64 = 24_000;
const SERVICE_TIME_PER_VALUE: Duration = Duration::from_millis(2);

/// Longer than two of the group's heartbeats, so that every worker has heard of the last one's arrival.
const TIME_TO_REBALANCE: Duration = Duration::from_secs(8);

const TEXTS: [&str; 7] = ["EMAIL", "SHIP_NAME", "STREET", "CITY", "LAND", "STATUS", "NOTE"];
const NUMBERS: [&str; 4] = ["CUSTOMER_ID", "QUANTITY", "CENTS", "CREATED"];

pub fn run(workspace: &Workspace) -> Result<()> {
    let (kafka, registry) = (Kafka::start_with(&[], "", &[]), Registry::start());
    let (brokers, registry) = (kafka.brokers.as_str(), registry.url.as_str());

    heading("topic to topic, with a plugin that waits for a service");
    let (url, file) = (start_slow_service()?, Toolchain::find()?.build(&["tokenize"])?.remove(0));
    let tokenize = format!(
        "use = {file:?}\nconfig = {{ url = '{url}', columns = ['EMAIL'] }}\ngrants.http = [{{ url = '{url}' }}]"
    );
    let rate = |workers| Group::new(workspace, brokers, registry, &tokenize).rate(workers);
    let (one, four) = (rate(1)?, rate(4)?);
    figure("one worker", one, "records/s");
    figure("four workers", four, "records/s");
    at_least("four beside one", four / one, "×", 3.5);

    heading("topic to topic, masking two columns");
    let mask = "use = 'mask'\nconfig = { columns = ['EMAIL', 'SHIP_NAME'], method = 'redact' }";
    let group = Group::new(workspace, brokers, registry, mask);
    group.send(0..MASKED_RECORDS);
    let mut worker = group.start_worker();
    group.wait_for_the_end(std::slice::from_mut(&mut worker))?;
    let process = worker.pid().as_raw_nonzero().get() as u32;
    let (ours, peak_mib) = (cpu_seconds_of(process)?, peak_mib_of(process).context("the worker has ended")?);
    worker.terminate().succeeds();
    group.check_output(MASKED_RECORDS)?;
    let java = group.java_cpu_seconds()?;
    let per_record = |seconds| 1e6 * seconds / MASKED_RECORDS as f64;
    figure("one worker, its start included", per_record(ours), "CPU µs a record");
    figure("AvroConverter and MaskField in a warm JVM", per_record(java), "CPU µs a record");
    at_least("Java's CPU beside the worker's", java / ours, "×", 3.0);
    at_most("the worker's peak memory", peak_mib, "MiB", 128.0);
    Ok(())
}

/// A token service that takes its time over each value, for any number of callers at once.
fn start_slow_service() -> Result<String> {
    let server = Server::http("127.0.0.1:0").map_err(anyhow::Error::from_boxed)?;
    let url = format!("http://{}", server.server_addr());
    spawn(move || {
        for mut request in server.incoming_requests() {
            spawn(move || -> Result<()> {
                let question: Value = serde_json::from_reader(request.as_reader())?;
                let count = question["values"].as_array().context("no values")?.len();
                sleep(SERVICE_TIME_PER_VALUE * count as u32);
                Ok(request.respond(Response::from_string(json!({"tokens": vec!["token"; count]}).to_string()))?)
            });
        }
    });
    Ok(url)
}

/// A pipeline with one plugin, and the topic of orders that its workers read.
struct Group<'a> {
    workspace: &'a Workspace,
    brokers: &'a str,
    registry: &'a str,
    name: String,
    feed: Feed,
    judge: TopicJudge,
    input: ChangeTopic,
}

impl<'a> Group<'a> {
    fn new(workspace: &'a Workspace, brokers: &'a str, registry: &'a str, plugin: &str) -> Self {
        let (name, feed) = (unique_name("bench"), Feed::new(brokers, registry));
        let texts = TEXTS.map(|name| optional(name, "string"));
        let columns = [&texts[..], &NUMBERS.map(|name| optional(name, "long"))].concat();
        let input = feed.table(&format!("raw{name}"), "ORDERS", &columns);
        feed.create_topic(&input.name, PARTITIONS);
        let config = format!(
            "name = '{name}'\nsource.kafka.topics = ['{}']\n\
             sink.kafka = {{ brokers = '{brokers}', registry = '{registry}' }}\n[[plugin]]\n{plugin}",
            input.name
        );
        workspace.write("orefine.toml", config);
        Self { workspace, brokers, registry, judge: TopicJudge::new(brokers, registry, &name), name, feed, input }
    }

    fn start_worker(&self) -> Running {
        self.workspace.start(&["run"])
    }

    fn send(&self, ids: std::ops::Range<i64>) {
        for id in ids {
            let mut row = json!({"ID": id});
            TEXTS.iter().for_each(|name| row[name] = format!("{name} {}", id * 7919).to_lowercase().into());
            NUMBERS.iter().zip(1..).for_each(|(name, factor)| row[name] = (id * factor).into());
            self.feed.insert(&self.input, row);
            while self.feed.producer.in_flight_count() > 50_000 {
                sleep(Duration::from_millis(10));
            }
        }
        self.feed.flush();
    }

    fn wait_for_the_end(&self, workers: &mut [Running]) -> Result<()> {
        while !self.judge.is_dealt_with(&self.input.name) {
            for worker in &mut *workers {
                ensure!(!worker.has_ended(), "a worker has stopped:\n{}", worker.stderr());
            }
            sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn check_output(&self, records: i64) -> Result<()> {
        let found = self.judge.read(&format!("{}.S.ORDERS", self.name)).len();
        ensure!(found as i64 == records, "the output has {found} records, not {records}");
        Ok(())
    }

    /// From the first record's sending to the last one's commit, once the workers have shared out the partitions.
    fn rate(&self, workers: usize) -> Result<f64> {
        self.send(0..1);
        let mut workers: Vec<_> = (0..workers).map(|_| self.start_worker()).collect();
        workers.iter_mut().for_each(|worker| worker.wait_for_log("reading the partitions"));
        sleep(TIME_TO_REBALANCE);
        let started = Instant::now();
        self.send(1..TOKENIZED_RECORDS + 1);
        self.wait_for_the_end(&mut workers)?;
        let seconds = started.elapsed().as_secs_f64();
        workers.into_iter().for_each(|worker| drop(worker.terminate().succeeds()));
        self.check_output(TOKENIZED_RECORDS + 1)?;
        Ok(TOKENIZED_RECORDS as f64 / seconds)
    }

    fn java_cpu_seconds(&self) -> Result<f64> {
        let output = format!("java.{}", self.name);
        self.feed.create_topic(&output, PARTITIONS);
        let arguments = [self.brokers, self.registry, &self.input.name, &output, "EMAIL,SHIP_NAME"];
        let run = connect::java_program("MaskLoop", &[]).args(arguments).output()?;
        let printed = String::from_utf8(run.stdout)?;
        let seconds = printed.lines().find_map(|line| line.strip_prefix(&format!("{MASKED_RECORDS} ")));
        Ok(seconds.with_context(|| format!("MaskLoop failed:\n{}", String::from_utf8_lossy(&run.stderr)))?.parse()?)
    }
}
