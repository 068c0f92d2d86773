//! The second stage: the plugins, and their reload.

use std::sync::atomic::Ordering;
use std::time::Instant;

use crossbeam_channel::Sender;
use orefine_model::{Event, Result};
use orefine_plugin::Chain;

use super::keys::Inbox;
use super::{Controls, InFlight, next_stage_has_gone};
use crate::config::Config;

pub(super) fn run(
    mut chain: Chain,
    mut input: Inbox,
    output: Sender<InFlight>,
    config: &Config,
    controls: &Controls,
) -> Result<()> {
    while let Some(InFlight { mut batch, assembled, .. }) = input.next(&mut chain) {
        if controls.reload.swap(false, Ordering::Relaxed) {
            input.forget_answers();
            batch.events.push(reload(&mut chain, config));
        }
        let (batch, outcome) =
            if controls.is_preview { chain.apply_until_fault(batch) } else { (chain.apply(batch)?, Ok(())) };
        output.send(InFlight { batch, assembled, transformed: Instant::now() }).map_err(|_| next_stage_has_gone())?;
        outcome?;
    }
    Ok(())
}

/// The chain takes up the new plugins at the next transaction boundary.
fn reload(chain: &mut Chain, config: &Config) -> Event {
    let outcome = match Config::load(&config.path).and_then(|config| chain.reload(&config.plugins, &config.acknowledge))
    {
        Ok(()) => {
            tracing::info!("reloaded the plugins; other settings take effect at the next start");
            "done"
        }
        Err(error) => {
            tracing::error!("the reload is refused and the old plugins run on: {error}");
            "refused"
        }
    };
    Event::new("reload", None, outcome)
}
