//! Requests to a running pipeline, which reach it through its sink.

use std::thread::JoinHandle;
use std::time::Duration;

use orefine_model::{Namespace, OnOffsets, Result, Signal, Stop, StoredState};

use crate::config::Destination;
use crate::{SinkConfig, SinkContext, files, kafka};

/// Holds the number of the first signal not yet taken. It outlives a reset, so that no signal is obeyed twice.
pub(crate) const STATE: Namespace = Namespace { on_offsets_reset: OnOffsets::Keep, ..Namespace::small("signal") };
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(5);

/// Takes a signal's number and body.
pub(crate) type SignalHandler<'a> = dyn FnMut(i64, Vec<u8>) + 'a;

/// Whether the state holds the effect of the signal with this number.
pub fn is_signal_taken(state: &StoredState, number: i64) -> Result<bool> {
    Ok(STATE.read::<i64>(state)?.is_some_and(|next| next > number))
}

/// Returns the signal's number once it is durable. The pipeline need not be running.
pub fn send_signal(config: &SinkConfig, context: &SinkContext, body: &[u8]) -> Result<i64> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::send_signal(kafka, &context.pipeline, body),
        Destination::Files(files) => files::send_signal(files, &context.pipeline, body),
    }
}

/// A thread that passes on each signal that the state does not yet show as handled. It ends when this is dropped.
pub struct SignalReader {
    end: Stop,
    thread: Option<JoinHandle<()>>,
}

impl SignalReader {
    pub fn spawn(
        config: &SinkConfig,
        context: &SinkContext,
        state: &StoredState,
        stop: Stop,
        mut on_signal: Box<dyn FnMut(Signal) + Send>,
    ) -> Result<Self> {
        config.validate()?;
        let mut next: i64 = STATE.read(state)?.unwrap_or(0);
        let (config, pipeline, end) = (config.clone(), context.pipeline.clone(), Stop::default());
        let ended = end.clone();
        let thread = std::thread::spawn(move || {
            loop {
                let outcome = follow(&config, &pipeline, next, &ended, &mut |number, body| {
                    next = number + 1;
                    if !stop.is_requested() {
                        on_signal(Signal { body, receipt: STATE.record(&next) });
                    }
                });
                if let Err(error) = outcome
                    && !ended.is_requested()
                {
                    tracing::warn!("signals cannot be read for now: {}", error.cause());
                }
                if ended.wait(PAUSE_AFTER_FAULT) {
                    return;
                }
            }
        });
        Ok(Self { end, thread: Some(thread) })
    }
}

fn follow(config: &SinkConfig, pipeline: &str, first: i64, stop: &Stop, take: &mut SignalHandler<'_>) -> Result<()> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::follow_signals(kafka, pipeline, first, stop, take),
        Destination::Files(files) => files::follow_signals(files, pipeline, first, stop, take),
    }
}

impl Drop for SignalReader {
    fn drop(&mut self) {
        self.end.request();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
