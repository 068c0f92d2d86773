//! The state that all workers read, and that each may change.
//!
//! A change must be made to the very state that it was worked out from. Kafka's fencing sees to that, with no lock to
//! hold or to time out: a worker takes the transactional id that all share, reads the state, and commits. If another
//! has taken the id meanwhile, the commit fails, and the worker starts over from the newer state.

use std::time::Duration;

use orefine_model::{Event, Result, StateRecord, Stop, StoredState};

use crate::kafka::session::WriterSession;
use crate::kafka::survey::{StateFollower, StateSurvey};
use crate::relay::Relay;
use crate::{OwnTopic, codes, notices};

/// Workers that keep fencing each other wait for a random part of this, which doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct SharedState {
    relay: Relay,
    follower: StateFollower,
    /// The offset that a read must reach to show this worker's own changes.
    own_end: i64,
    stop: Stop,
}

#[derive(Default)]
pub struct StateUpdate {
    pub records: Vec<StateRecord>,
    /// They are sent only if a record changes the state.
    pub events: Vec<Event>,
}

impl StateUpdate {
    fn without_what_is_stored(mut self, state: &StoredState) -> Self {
        let newest: std::collections::BTreeMap<_, _> = self.records.drain(..).map(|it| (it.key, it.value)).collect();
        let changed = newest.into_iter().filter(|(key, value)| state.records.get(key) != value.as_ref());
        Self { records: changed.map(|(key, value)| StateRecord { key, value }).collect(), ..self }
    }
}

/// The topics that every worker needs, beside the state's.
pub(super) fn own_topics(relay: &Relay) -> Vec<OwnTopic> {
    let schemas = relay.kafka.registry.is_none().then_some(OwnTopic::Schemas);
    [OwnTopic::Ops, OwnTopic::Offsets].into_iter().chain(schemas).collect()
}

impl SharedState {
    pub fn new(relay: &Relay, stop: &Stop) -> Result<Self> {
        let follower = StateFollower::new(&relay.kafka, &relay.context)?;
        Ok(Self { relay: relay.clone(), follower, own_end: 0, stop: stop.clone() })
    }

    /// Fails if the state topic has lost records, and with them perhaps what the plugins have hidden so far.
    pub fn ensure_whole(&self) -> Result<()> {
        let (config, context) = (&self.relay.kafka, &self.relay.context);
        let survey = StateSurvey::take(config, context, &self.stop)?;
        survey.ensure_not_replaced(config, &context.pipeline, &self.stop)?;
        survey.state.ensure_whole(&context.pipeline)
    }

    /// The state as last committed. It fences no one.
    pub fn read(&mut self) -> Result<StoredState> {
        self.relay.backoff().retry(&self.stop, || self.follower.read_through(self.own_end, &self.stop))
    }

    /// Stores what `plan` makes of the state, and returns the state as it then is. `plan` may be called several times,
    /// and the last call counts. If it changes nothing, no one is fenced.
    pub fn update(&mut self, mut plan: impl FnMut(&StoredState) -> Result<StateUpdate>) -> Result<StoredState> {
        let mut pause = FIRST_PAUSE;
        loop {
            let state = self.read()?;
            if plan(&state)?.without_what_is_stored(&state).records.is_empty() {
                return Ok(state);
            }
            let (pipeline, stop) = (self.relay.context.pipeline.clone(), self.stop.clone());
            let stored = self.try_exclusively(&mut pause, |session, mut state| {
                let update = match plan(&state) {
                    Ok(update) => update.without_what_is_stored(&state),
                    Err(refusal) => return Ok(Err(refusal)),
                };
                if !update.records.is_empty() {
                    session.commit_small(&update.records, &stop, |producer| {
                        let (topic, key) = (OwnTopic::Ops.name(&pipeline), pipeline.as_bytes());
                        let send =
                            |event| producer.send_own(&topic, key, Some(&notices::of_event(&pipeline, event)), &stop);
                        update.events.iter().try_for_each(send).map(|()| Vec::new())
                    })?;
                }
                update.records.into_iter().for_each(|record| state.apply(record));
                Ok(Ok(state))
            })?;
            if let Some(outcome) = stored {
                return outcome;
            }
        }
    }

    /// Runs `work` until no other worker has cut in.
    pub(super) fn exclusively(&mut self, mut work: impl FnMut(&mut WriterSession) -> Result<()>) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        while self.try_exclusively(&mut pause, |session, _| work(session))?.is_none() {}
        Ok(())
    }

    /// `None` if another worker has cut in. This one has then waited for its next turn.
    fn try_exclusively<T>(
        &mut self,
        pause: &mut Duration,
        work: impl FnOnce(&mut WriterSession, StoredState) -> Result<T>,
    ) -> Result<Option<T>> {
        let (Relay { kafka, context, .. }, stop) = (&self.relay, &self.stop);
        let claim = || {
            let mut session = WriterSession::connect(kafka, context, &own_topics(&self.relay), stop)?;
            let claimed = session.claim(stop)?;
            claimed.ensure_whole(&context.pipeline)?;
            Ok((session, claimed.into_state()?))
        };
        let outcome = self.relay.backoff().retry(stop, claim);
        match outcome.and_then(|(mut session, state)| Ok((work(&mut session, state)?, session.state_end))) {
            Ok((done, end)) => {
                self.own_end = end;
                Ok(Some(done))
            }
            Err(error) if error.code() == Some(codes::OTHER_INSTANCE) && !stop.is_requested() => {
                let share = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
                stop.wait(pause.mul_f64(0.5 + share));
                *pause = (*pause * 2).min(LONGEST_PAUSE);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
