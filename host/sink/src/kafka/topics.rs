//! The topics of a cluster: listing, describing and creating them.

use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use orefine_model::{Backoff, Error, Result, Stop};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigResource, ConfigSource, NewTopic, OwnedResourceSpecifier,
    ResourceSpecifier, TopicReplication,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::MetadataTopic;
use rdkafka::producer::{BaseProducer, Producer as _};

use super::client::{ClientCallbacks, client_config, denied, is_denial, metadata, unusable};
use super::oauth;
use super::producer::Producer;
use super::topic_plans::{TopicSettings, missing};
use crate::config::KafkaConfig;
use crate::{TopicPlan, codes};

/// A controller takes no more than some thousand partitions in one request.
const TOPICS_PER_REQUEST: usize = 100;

#[derive(Clone, Copy)]
struct Placement {
    partitions: i32,
    replicas: usize,
}

impl Placement {
    fn of(topic: &MetadataTopic) -> Self {
        let replicas = topic.partitions().iter().map(|partition| partition.replicas().len()).min().unwrap_or(0);
        Self { partitions: topic.partitions().len() as i32, replicas }
    }
}

/// The topics that the login may see.
pub struct Topics {
    config: KafkaConfig,
    known: BTreeMap<String, Placement>,
    /// librdkafka's mock cluster has no admin API, and makes a topic when asked about it.
    is_mock: bool,
    stop: Stop,
}

impl Topics {
    /// The first contact with the cluster.
    pub fn list(config: &KafkaConfig, producer: &Producer, stop: &Stop) -> Result<Self> {
        let all = metadata(producer.client(), None, config.connect_timeout(), stop, || {})?;
        let known = all.topics().iter().map(|topic| (topic.name().to_owned(), Placement::of(topic))).collect();
        let is_mock =
            producer.client().fetch_cluster_id(Duration::ZERO).is_some_and(|id| id.starts_with("mockCluster"));
        Ok(Self { config: config.clone(), known, is_mock, stop: stop.clone() })
    }

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.known.keys().map(String::as_str)
    }

    pub fn has(&self, topic: &str) -> bool {
        self.known.contains_key(topic)
    }

    /// `None` also while the cluster does not say.
    pub fn partitions(&self, topic: &str) -> Option<i32> {
        self.known.get(topic).map(|placement| placement.partitions).filter(|&count| count > 0)
    }

    pub fn replicas(&self, topic: &str) -> Option<usize> {
        self.known.get(topic).map(|placement| placement.replicas).filter(|&count| count > 0)
    }

    /// Returns once each topic exists and has its leaders.
    pub fn ensure(&mut self, plans: &[TopicPlan], producer: &Producer, stop: &Stop) -> Result<()> {
        if plans.iter().all(|plan| self.partitions(&plan.name).is_some()) {
            return Ok(());
        }
        *self = Self::list(&self.config, producer, stop)?;
        let wanted: BTreeMap<_, _> = plans.iter().map(|plan| (&plan.name, plan)).collect();
        let wanted: Vec<_> = wanted.into_values().filter(|plan| self.partitions(&plan.name).is_none()).collect();
        let absent: Vec<_> = wanted.iter().copied().filter(|plan| !self.has(&plan.name)).collect();
        if let Some(plan) = absent.first().filter(|_| !self.config.create_topics) {
            return Err(missing(plan));
        }
        self.create(&absent, false)?;
        for plan in wanted {
            let placement = self.await_leaders(&plan.name, producer, stop)?;
            tracing::debug!(topic = plan.name, "created a topic");
            self.known.insert(plan.name.clone(), placement);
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
        for plans in plans.chunks(TOPICS_PER_REQUEST) {
            let topics: Vec<_> = plans.iter().map(|plan| new_topic(plan)).collect();
            let unavailable = |what| admin.inner().context().unavailable(what);
            let results = self.retry(|| {
                wait_for(admin.create_topics(&topics, &options)).map_err(|error| unavailable(error.to_string()))
            })?;
            for (topic, code) in results.into_iter().filter_map(Result::err) {
                use RDKafkaErrorCode as Code;
                let what = format!("the topic `{topic}` cannot be created: {code}");
                match code {
                    Code::TopicAlreadyExists => {}
                    Code::RequestTimedOut | Code::NotController | Code::ThrottlingQuotaExceeded => {
                        return Err(unavailable(what));
                    }
                    _ if is_denial(code) => return Err(denied(what)),
                    Code::PolicyViolation | Code::InvalidConfig
                        if let Some(&plan) = plans.iter().find(|plan| plan.name == topic)
                            && !plan.preferred_settings.is_empty() =>
                    {
                        tracing::info!("{what}; trying with only the settings that it needs");
                        self.create(
                            &[&TopicPlan { preferred_settings: TopicSettings::new(), ..plan.clone() }],
                            is_trial,
                        )?;
                    }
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

    /// `None` if the cluster describes no settings at all. A topic is left out if the login may not see its settings.
    pub fn settings(&self, topics: &[&str]) -> Result<Option<BTreeMap<String, TopicSettings>>> {
        let of_topic = |resource: ConfigResource| {
            let OwnedResourceSpecifier::Topic(topic) = resource.specifier else { return None };
            Some((topic, resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect()))
        };
        Ok(self.describe(topics)?.map(|resources| resources.into_iter().filter_map(of_topic).collect()))
    }

    /// Changes one setting of a topic.
    pub fn alter(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        let refused =
            |why: String| Error::new(codes::TOPIC_UNFIT, format!("`{key}` of `{topic}` cannot be changed: {why}"));
        let described = self.describe(&[topic])?.and_then(|mut resources| resources.pop());
        let described = described.ok_or_else(|| refused("its settings cannot be read".into()))?;
        // The request replaces all that was set on the topic.
        let own = described.entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        change.entries.extend(own.filter_map(|entry| Some((entry.name.as_str(), entry.value.as_deref()?))));
        let (admin, change) = (self.admin()?, change.set(key, value));
        wait_for(admin.alter_configs([&change], &self.options())).map_err(|error| refused(error.to_string()))?;
        // The library does not pass on a refusal, so the outcome is read back. It reaches each broker a moment later.
        for pause in [0, 200, 1000].map(Duration::from_millis) {
            std::thread::sleep(pause);
            let settings = self.settings(&[topic])?.and_then(|mut all| all.remove(topic)).unwrap_or_default();
            if settings.get(key).is_some_and(|found| found == value) {
                return Ok(());
            }
        }
        Err(refused("the login may lack AlterConfigs".into()))
    }

    fn describe(&self, topics: &[&str]) -> Result<Option<Vec<ConfigResource>>> {
        if self.is_mock {
            return Ok(None);
        }
        if topics.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let admin = self.admin()?;
        let asked: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let described = self.retry(|| match wait_for(admin.describe_configs(&asked, &self.options())) {
            Err(KafkaError::AdminOp(RDKafkaErrorCode::UnsupportedFeature)) => Ok(None),
            other => other.map(Some).map_err(|error| admin.inner().context().unavailable(error)),
        })?;
        Ok(described.map(|all| all.into_iter().flatten().filter(|resource| !resource.entries.is_empty()).collect()))
    }

    /// librdkafka does not repeat an admin request whose connection breaks, as it does when a broker restarts.
    fn retry<T>(&self, request: impl FnMut() -> Result<T>) -> Result<T> {
        Backoff::new(self.config.connect_timeout()).retry(&self.stop, request)
    }

    fn create_by_asking(&self, plans: &[&TopicPlan]) -> Result<()> {
        let mut client = client_config(&self.config, &[]);
        let client =
            client.set("allow.auto.create.topics", "true").create_with_context(ClientCallbacks::new(&self.config)?);
        let asker: BaseProducer<ClientCallbacks> = client.map_err(unusable)?;
        let ask = |plan: &&TopicPlan| {
            metadata(asker.client(), Some(&plan.name), self.config.connect_timeout(), &Stop::default(), || {})
        };
        plans.iter().try_for_each(|plan| ask(plan).map(drop))
    }

    fn await_leaders(&self, topic: &str, producer: &Producer, stop: &Stop) -> Result<Placement> {
        let (began, time_limit) = (Instant::now(), self.config.connect_timeout());
        let is_ready = |topic: &&MetadataTopic| {
            let partitions = topic.partitions();
            topic.error().is_none() && !partitions.is_empty() && partitions.iter().all(|it| it.leader() >= 0)
        };
        loop {
            if let Some(ready) =
                metadata(producer.client(), Some(topic), time_limit, stop, || {})?.topics().iter().find(is_ready)
            {
                return Ok(Placement::of(ready));
            }
            if began.elapsed() >= time_limit {
                return Err(producer
                    .client()
                    .context()
                    .unavailable(format_args!("the new topic `{topic}` has no leader")));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn admin(&self) -> Result<AdminClient<ClientCallbacks>> {
        let admin: AdminClient<_> = client_config(&self.config, &[])
            .create_with_context(ClientCallbacks::new(&self.config)?)
            .map_err(unusable)?;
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
    plan.settings.iter().chain(&plan.preferred_settings).fold(topic, |topic, (key, value)| topic.set(key, value))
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
