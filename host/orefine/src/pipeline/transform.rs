//! The second stage: the plugins, and their reload.

use std::time::Instant;

use crossbeam_channel::Sender;
use orefine_model::{Batch, Mark, Result, Stop};
use orefine_outlet::LateGate;
use orefine_plugin::{Chain, SetAside};

use super::inbox::Inbox;
use super::reload::Reloader;
use super::{InFlight, next_stage_has_gone};

/// `last_mark` is the stored one. After a fault, the stage still hands on all that came before it.
pub(super) fn run(
    mut chain: Chain,
    (mut input, output): (Inbox, Sender<InFlight>),
    mut gate: LateGate,
    mut last_mark: Option<Mark>,
    mut reloader: Reloader<'_>,
    stop: &Stop,
) -> Result<()> {
    let mut send_now = |batch: Batch| {
        let now = Instant::now();
        output.send(InFlight { batch, assembled: now, transformed: now }).map_err(|_| next_stage_has_gone())
    };
    while let Some(InFlight { mut batch, assembled, .. }) = input.next(&mut chain) {
        if reloader.before_batch(&mut chain, &mut batch.events) {
            input.forget_answers();
        }
        gate.screen(&mut batch);
        let is_idle = batch.transactions.is_empty();
        if let Some(mark) = last_mark.as_ref().filter(|_| !is_idle)
            && !chain.fill_state(mark, Some(&mut batch), stop, &mut send_now)?
        {
            break;
        }
        let may_quarantine = gate.may_quarantine();
        let set_aside: &mut SetAside<'_> = &mut |table, scn, fault, batch| gate.set_aside(table, scn, fault, batch);
        let (mut batch, outcome) = chain.apply_until_fault(batch, may_quarantine.then_some(set_aside));
        reloader.after_batch(&mut chain, &mut batch.events);
        // What is left of a batch that was refused whole is stored at the position that it began with.
        if batch.mark == Mark::default() && outcome.is_err() {
            let Some(mark) = last_mark.take() else { return outcome };
            batch.mark = mark;
        }
        let mark = last_mark.insert(batch.mark.clone());
        output.send(InFlight { batch, assembled, transformed: Instant::now() }).map_err(|_| next_stage_has_gone())?;
        outcome?;
        if is_idle && !chain.fill_state(mark, None, stop, &mut send_now)? {
            break;
        }
    }
    // After a stop in the middle of a fill, the source's last batches have no state to run on. They come again.
    while input.next(&mut chain).is_some() {}
    Ok(())
}
