//! Lets the source ask the plugin stage which columns a table's message key is made from.
//!
//! Only the chain knows, once it has planned the table. The source asks once for each table version, and waits
//! until the batches that it sent before have been through the plugins.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, select};
use orefine_model::Table;
use orefine_outlet::KeyColumns;
use orefine_plugin::Chain;

use super::InFlight;

/// The plugin stage's input: batches, and between them the source's questions.
pub(super) struct Inbox {
    batches: Receiver<InFlight>,
    questions: Receiver<Arc<Table>>,
    waiting: Option<Arc<Table>>,
    answers: Sender<Option<Arc<[usize]>>>,
    are_answers_stale: Arc<AtomicBool>,
}

impl Inbox {
    pub fn new(batches: Receiver<InFlight>) -> (Self, KeyColumns) {
        let ((ask, questions), (answers, answered)) = (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let inbox = Self { batches, questions, waiting: None, answers, are_answers_stale: Arc::default() };
        let (is_stale, mut known) = (inbox.are_answers_stale.clone(), HashMap::new());
        let key_columns = move |table: &Arc<Table>| {
            if is_stale.swap(false, Ordering::Relaxed) {
                known.clear();
            }
            if let Some(columns) = known.get(&(table.id, table.version)) {
                return Arc::clone(columns);
            }
            // With no answer, the plugins have stopped or refuse the table, and none of its rows is sent.
            let answer = ask.send(table.clone()).ok().and_then(|()| answered.recv().ok()).flatten();
            let Some(columns) = answer else { return Arc::default() };
            known.insert((table.id, table.version), Arc::clone(&columns));
            columns
        };
        (inbox, Box::new(key_columns))
    }

    /// Has the source ask again, since other plugins may make other keys.
    pub fn forget_answers(&self) {
        self.are_answers_stale.store(true, Ordering::Relaxed);
    }

    /// The next batch, or `None` once the source has ended.
    pub fn next(&mut self, chain: &mut Chain) -> Option<InFlight> {
        loop {
            if let Some(table) = self.waiting.take_if(|_| self.batches.is_empty()) {
                // A table that the chain refuses fails again with its first batch, which reports why.
                let columns = chain.steering(&table).ok().map(|steering| steering.key.into());
                self.answers.send(columns).ok();
            }
            select! {
                recv(self.batches) -> batch => return batch.ok(),
                recv(self.questions) -> question => match question {
                    Ok(table) => self.waiting = Some(table),
                    Err(_) => return self.batches.recv().ok(),
                },
            }
        }
    }
}
