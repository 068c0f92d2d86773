//! The settings that each topic needs, and making the topics that are missing.

use std::collections::{BTreeMap, HashSet};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use orefine_model::{Error, Result, Stop};
use rdkafka::admin::{
    AdminClient, AdminOptions, NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::MetadataTopic;
use rdkafka::producer::{BaseProducer, Producer as _};

use super::client::{Watcher, client_config, denied, is_denial, metadata, unusable};
use super::oauth;
use super::producer::Producer;
use crate::config::KafkaConfig;
use crate::format::Stream;
use crate::{OwnTopic, TopicPlan, codes};

pub type Settings = BTreeMap<String, String>;

const POLICY: &str = "cleanup.policy";
/// A controller takes no more than some thousand partitions in one request.
const TOPICS_A_REQUEST: usize = 100;

pub fn stream_topic(config: &KafkaConfig, stream: &Stream) -> TopicPlan {
    let mut plan = base_topic(config, stream.topic.clone());
    if stream.table().is_some() {
        plan.partitions = config.partitions;
        plan.settings.extend(config.topic_settings.iter().map(|(key, value)| (key.clone(), value.to_text())));
        plan.settings.extend(config.compact.then(|| (POLICY.into(), "compact".into())));
    }
    if stream.has_null_keys || stream.table().is_none() {
        plan.settings.insert(POLICY.into(), "delete".into());
    }
    plan
}

pub fn own_topic(config: &KafkaConfig, pipeline: &str, own: OwnTopic) -> TopicPlan {
    // The newest segment is never compacted, and each start reads it.
    const COMPACTED: &[(&str, &str)] = &[(POLICY, "compact"), ("segment.bytes", "67108864")];
    let (purpose, settings) = match own {
        OwnTopic::State => ("the checkpoint and other state", COMPACTED),
        OwnTopic::Journal => ("long transactions, if the journal is on", COMPACTED),
        OwnTopic::Schemas => ("schemas by fingerprint", COMPACTED),
        OwnTopic::Ops => ("ops events", &[(POLICY, "delete")][..]),
        OwnTopic::DeadLetters => {
            ("dead letters, if a plugin sends any", &[(POLICY, "delete"), ("retention.ms", "-1")][..])
        }
        OwnTopic::Signals => ("signals, such as snapshot requests", &[(POLICY, "delete")][..]),
    };
    let mut plan = TopicPlan { purpose: purpose.into(), ..base_topic(config, own.name(pipeline)) };
    plan.settings.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
    plan
}

fn base_topic(config: &KafkaConfig, name: String) -> TopicPlan {
    let largest = config.number_property("message.max.bytes").filter(|&size| size > 1_000_000);
    let settings = largest.map(|size| ("max.message.bytes".into(), size.to_string())).into_iter().collect();
    TopicPlan { name, partitions: Some(1), replication: config.replication, settings, ..TopicPlan::default() }
}

pub fn has_policy(settings: &Settings, policy: &str) -> bool {
    settings.get(POLICY).is_some_and(|policies| policies.contains(policy))
}

/// State that expires is lost without a sign.
pub fn ensure_kept(topic: &str, settings: &Settings) -> Result<()> {
    let is_limited = |key| settings.get(key).is_some_and(|limit: &String| limit != "-1");
    if has_policy(settings, "delete") && (is_limited("retention.ms") || is_limited("retention.bytes")) {
        return Err(Error::new(
            codes::TOPIC_UNFIT,
            format!("records of `{topic}` can expire, and the pipeline's state with them"),
        )
        .with_remedy("set the topic's `cleanup.policy` to `compact` alone"));
    }
    Ok(())
}

pub fn missing(plan: &TopicPlan) -> Error {
    let settings: String = plan.settings.iter().map(|(key, value)| format!(" --config {key}={value}")).collect();
    let partitions = plan.partitions.map(|count| format!(" --partitions {count}")).unwrap_or_default();
    Error::new(codes::TOPIC_UNFIT, format!("the topic `{}` does not exist, and `create_topics` is false", plan.name))
        .with_remedy(format!("kafka-topics.sh --create --topic {}{partitions}{settings}", plan.name))
}

/// The topics of a cluster.
pub struct Topics {
    config: KafkaConfig,
    known: HashSet<String>,
    /// librdkafka's mock cluster has no admin API, and makes a topic when asked about it.
    is_mock: bool,
}

impl Topics {
    /// The first contact with the cluster.
    pub fn list(config: &KafkaConfig, producer: &Producer, stop: &Stop) -> Result<Self> {
        let all = metadata(producer.client(), None, config.connect_timeout(), stop, || {})?;
        let known = all.topics().iter().map(|topic| topic.name().to_owned()).collect();
        let is_mock =
            producer.client().fetch_cluster_id(Duration::ZERO).is_some_and(|id| id.starts_with("mockCluster"));
        Ok(Self { config: config.clone(), known, is_mock })
    }

    pub fn names(&self) -> &HashSet<String> {
        &self.known
    }

    /// Returns once each topic exists and has its leaders.
    pub fn ensure(&mut self, plans: &[TopicPlan], producer: &Producer, stop: &Stop) -> Result<()> {
        if plans.iter().all(|plan| self.known.contains(&plan.name)) {
            return Ok(());
        }
        *self = Self::list(&self.config, producer, stop)?;
        let wanted: BTreeMap<_, _> = plans.iter().map(|plan| (&plan.name, plan)).collect();
        let wanted: Vec<_> = wanted.into_values().filter(|plan| !self.known.contains(&plan.name)).collect();
        if let Some(plan) = wanted.first().filter(|_| !self.config.create_topics) {
            return Err(missing(plan));
        }
        self.create(&wanted, false)?;
        for plan in wanted {
            self.await_leaders(&plan.name, producer, stop)?;
            tracing::debug!(topic = plan.name, "created a topic");
            self.known.insert(plan.name.clone());
        }
        Ok(())
    }

    pub fn create(&self, plans: &[&TopicPlan], is_trial: bool) -> Result<()> {
        if plans.is_empty() || (self.is_mock && is_trial) {
            return Ok(());
        }
        if self.is_mock {
            return self.create_by_asking(plans);
        }
        let admin = self.admin()?;
        let options = self.options().operation_timeout(Some(self.config.connect_timeout())).validate_only(is_trial);
        for plans in plans.chunks(TOPICS_A_REQUEST) {
            let topics: Vec<_> = plans.iter().map(|plan| new_topic(plan)).collect();
            let unavailable = |what| admin.inner().context().unavailable(what);
            let results =
                wait_for(admin.create_topics(&topics, &options)).map_err(|error| unavailable(error.to_string()))?;
            for (topic, code) in results.into_iter().filter_map(Result::err) {
                use RDKafkaErrorCode as Code;
                let what = format!("the topic `{topic}` cannot be created: {code}");
                match code {
                    Code::TopicAlreadyExists => {}
                    Code::RequestTimedOut | Code::NotController | Code::ThrottlingQuotaExceeded => {
                        return Err(unavailable(what));
                    }
                    _ if is_denial(code) => return Err(denied(what)),
                    _ => {
                        let remedy = "check `partitions`, `replication` and `topic_settings`, and that no topic's name \
                                      differs from this one only in `.` and `_`";
                        return Err(Error::new(codes::TOPIC_UNFIT, what).with_remedy(remedy));
                    }
                }
            }
        }
        Ok(())
    }

    /// A topic is left out if the cluster does not say.
    pub fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, Settings>> {
        if self.is_mock || topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let admin = self.admin()?;
        let asked: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let described = match wait_for(admin.describe_configs(&asked, &self.options())) {
            Err(KafkaError::AdminOp(RDKafkaErrorCode::UnsupportedFeature)) => Vec::new(),
            other => other.map_err(|error| admin.inner().context().unavailable(error))?,
        };
        let resources = described.into_iter().flatten().filter(|resource| !resource.entries.is_empty());
        let topics = resources.filter_map(|resource| {
            let OwnedResourceSpecifier::Topic(topic) = resource.specifier else { return None };
            Some((topic, resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect()))
        });
        Ok(topics.collect())
    }

    fn create_by_asking(&self, plans: &[&TopicPlan]) -> Result<()> {
        let mut client = client_config(&self.config, &[]);
        let client = client.set("allow.auto.create.topics", "true").create_with_context(Watcher::new(&self.config)?);
        let asker: BaseProducer<Watcher> = client.map_err(unusable)?;
        let ask = |plan: &&TopicPlan| {
            metadata(asker.client(), Some(&plan.name), self.config.connect_timeout(), &Stop::default(), || {})
        };
        plans.iter().try_for_each(|plan| ask(plan).map(drop))
    }

    fn await_leaders(&self, topic: &str, producer: &Producer, stop: &Stop) -> Result<()> {
        let (began, patience) = (Instant::now(), self.config.connect_timeout());
        let is_ready =
            |topic: &MetadataTopic| topic.error().is_none() && topic.partitions().iter().all(|it| it.leader() >= 0);
        while !metadata(producer.client(), Some(topic), patience, stop, || {})?.topics().iter().any(is_ready) {
            if began.elapsed() >= patience {
                return Err(producer
                    .client()
                    .context()
                    .unavailable(format_args!("the new topic `{topic}` has no leader")));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn admin(&self) -> Result<AdminClient<Watcher>> {
        let admin: AdminClient<_> =
            client_config(&self.config, &[]).create_with_context(Watcher::new(&self.config)?).map_err(unusable)?;
        oauth::give_token(admin.inner())?;
        Ok(admin)
    }

    fn options(&self) -> AdminOptions {
        AdminOptions::new().request_timeout(Some(self.config.connect_timeout()))
    }
}

fn new_topic(plan: &TopicPlan) -> NewTopic<'_> {
    let topic = NewTopic::new(
        &plan.name,
        plan.partitions.unwrap_or(-1),
        TopicReplication::Fixed(plan.replication.unwrap_or(-1)),
    );
    plan.settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value))
}

/// The admin client's own thread completes its futures, within their timeout, so no runtime is needed.
fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(done) => return done,
            Poll::Pending => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}
