//! Several workers: fencing, slow plugins and upgrades.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use orefine_tests::workers::WorkerCampaign;
use orefine_tests::{seeds, wait_until};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tiny_http::{Response, Server};
use xtask::guest::Toolchain;

use super::{Workers, mask, person, plugin};

const SHORT_TIMEOUTS: &str =
    "sink.kafka.properties = { 'session.timeout.ms' = 5000, 'max.poll.interval.ms' = 10000 }\n";

/// A token service that holds its answers back until it is opened.
struct Service {
    url: String,
    requests: Arc<AtomicUsize>,
    is_open: Arc<AtomicBool>,
}

impl Service {
    fn start() -> Self {
        let server = Server::http("127.0.0.1:0").unwrap();
        let service =
            Self { url: format!("http://{}", server.server_addr()), requests: Arc::default(), is_open: Arc::default() };
        let (requests, is_open) = (service.requests.clone(), service.is_open.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                requests.fetch_add(1, Ordering::Relaxed);
                let question: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let tokens = json!({"tokens": question["values"]}).to_string();
                let status = if is_open.load(Ordering::Relaxed) { 200 } else { 503 };
                let _ = request.respond(Response::from_string(tokens).with_status_code(status));
            }
        });
        service
    }

    fn config(&self) -> String {
        let file = Toolchain::find().unwrap().build(&["tokenize"]).unwrap().remove(0);
        let plugin = plugin(&file.display().to_string(), &format!("url = '{}', columns = ['EMAIL']", self.url));
        format!("{SHORT_TIMEOUTS}{plugin}grants.http = [{{ url = '{}' }}]", self.url)
    }
}

#[test]
fn a_worker_stays_in_its_group_while_a_plugin_retries_for_longer_than_the_poll_interval() {
    let (workers, service) = (Workers::new(), Service::start());
    let topic = workers.people(1);
    (2..=60).for_each(|id| workers.feed.insert(&topic, person(id)));
    let mut worker = workers.start(&service.config());
    wait_until("the plugin asks", || service.requests.load(Ordering::Relaxed) > 0);
    std::thread::sleep(Duration::from_secs(12));
    service.is_open.store(true, Ordering::Relaxed);
    workers.wait_for(&topic, &mut worker);
    assert_eq!(worker.terminate().succeeds().stderr.matches("reading the partitions").count(), 1);
    assert_eq!(workers.sent(), Vec::from_iter((1..=60).map(|id| format!("c{id}"))));
}

#[test]
fn a_worker_that_has_lost_its_partitions_commits_nothing_of_them() {
    let (workers, service) = (Workers::new(), Service::start());
    let topic = workers.people(1);
    let mut paused = workers.start(&service.config());
    wait_until("it has fetched the record", || service.requests.load(Ordering::Relaxed) > 0);
    kill_process(paused.pid(), Signal::STOP).unwrap();
    service.is_open.store(true, Ordering::Relaxed);
    let mut successor = workers.start(&service.config());
    workers.wait_for(&topic, &mut successor);
    successor.terminate().succeeds();

    kill_process(paused.pid(), Signal::CONT).unwrap();
    workers.feed.insert(&topic, person(2));
    workers.wait_for(&topic, &mut paused);
    paused.terminate().succeeds();
    assert_eq!(workers.sent(), ["c1", "c2"]);
}

#[test]
fn a_config_that_would_reveal_or_strand_is_refused_before_it_joins_and_an_upgrade_takes_over() {
    let mut workers = Workers::new();
    let topic = workers.people(2);
    let mut old = workers.start(&mask("EMAIL"));
    workers.wait_for(&topic, &mut old);
    let revealing = workers.start("").wait().stops(&["CDC-7008", "S.T.EMAIL was hidden"]);
    let stranding = workers.start(&(plugin("filter", "where = 'ID > 5'") + &mask("EMAIL"))).wait().stops(&["CDC-7009"]);
    assert!(!revealing.stderr.contains("subscribed") && !stranding.stderr.contains("subscribed"));
    assert_eq!(old.stderr().matches("reading the partitions").count(), 1);

    let mut stricter = workers.start(&mask("{EMAIL,LAND}"));
    old.wait_for_log("stands by");
    (2..10).for_each(|id| workers.feed.insert(&topic, person(id)));
    workers.wait_for(&topic, &mut stricter);
    assert_eq!(workers.values("T").iter().filter(|value| value["after"]["LAND"] == "***").count(), 8);
    let status = workers.workspace.run(&["status"]).succeeds().stdout;
    assert!(status.contains("STANDING BY") && status.contains("2 partitions"), "{status}");

    // The first config comes back, and its worker that stood by goes on.
    let stop = workers.start(&mask("EMAIL")).wait().stops(&["CDC-7008", "S.T.LAND"]);
    workers.acknowledge(stop).start(&mask("EMAIL")).terminate().succeeds();
    stricter.wait_for_log("stands by");
    workers.feed.insert(&topic, person(10));
    workers.wait_for(&topic, &mut old);
    [old, stricter].into_iter().for_each(|worker| drop(worker.terminate().succeeds()));
    assert_eq!(workers.values("T").iter().filter(|value| value["after"]["LAND"] == "GB").count(), 2);
}

#[test]
fn a_worker_that_stood_by_and_may_not_take_over_again_says_why_it_stops() {
    let workers = Workers::new();
    let topic = workers.people(1);
    let mut old = workers.start(&mask("EMAIL"));
    workers.wait_for(&topic, &mut old);
    let stricter = workers.start(&mask("{EMAIL,LAND}"));
    old.wait_for_log("stands by");
    stricter.terminate().succeeds();
    old.wait().stops(&["CDC-7008", "S.T.LAND"]);
    let status = workers.workspace.run(&["status"]).stdout;
    assert!(status.contains("stopped by CDC-7008") && !status.contains("CDC-8001"), "{status}");
}

#[test]
fn the_output_equals_the_input_while_workers_come_and_go_and_the_judge_notices_a_repeat() {
    let campaign = WorkerCampaign::start();
    let verdicts = |seed| match (campaign.run(seed, seed == 2, seed == 5), seed) {
        (Err(why), 5) if why.contains("was repeated") => Ok(()),
        (Ok(()), 5) => Err("the rewind went unnoticed".into()),
        (verdict, _) => verdict,
    };
    assert_eq!(seeds::for_each_seed(1..6, 5, verdicts, |seed, why| println!("seed {seed}: {why}")), [0; 0]);
    assert!(campaign.totals()["records judged"] > 100);
}
