//! Lets the source ask the plugin stage what only the chain knows: which columns make a table's message key, which
//! are hidden, and whether a bulk change may be passed.
//!
//! A question waits until the batches that were sent before it have been through the plugins.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, select};
use orefine_model::Table;
use orefine_outlet::{BulkGate, Exposure, ExposureQuery, KeyColumns};
use orefine_plugin::Chain;

use super::{InFlight, next_stage_has_gone};

/// It sends its own answer.
type Question = Box<dyn FnOnce(&mut Chain) + Send>;

/// The plugin stage's input: batches, and between them the source's questions.
pub(super) struct Inbox {
    batches: Receiver<InFlight>,
    questions: Receiver<Question>,
    waiting: Option<Question>,
    are_keys_stale: Arc<AtomicBool>,
}

/// The source's end of an [`Inbox`].
#[derive(Clone)]
pub(super) struct ChainClient {
    questions: Sender<Question>,
    are_keys_stale: Arc<AtomicBool>,
}

impl Inbox {
    pub fn new(batches: Receiver<InFlight>) -> (Self, ChainClient) {
        let ((ask, questions), are_keys_stale) = (crossbeam_channel::bounded(0), Arc::<AtomicBool>::default());
        let asker = ChainClient { questions: ask, are_keys_stale: are_keys_stale.clone() };
        (Self { batches, questions, waiting: None, are_keys_stale }, asker)
    }

    /// Has the source ask again, since other plugins may make other keys.
    pub fn forget_answers(&self) {
        self.are_keys_stale.store(true, Ordering::Relaxed);
    }

    /// The next batch, or `None` once the source has ended.
    pub fn next(&mut self, chain: &mut Chain) -> Option<InFlight> {
        loop {
            if let Some(question) = self.waiting.take_if(|_| self.batches.is_empty()) {
                question(chain);
            }
            select! {
                recv(self.batches) -> batch => return batch.ok(),
                recv(self.questions) -> question => match question {
                    Ok(question) => self.waiting = Some(question),
                    Err(_) => return self.batches.recv().ok(),
                },
            }
        }
    }
}

impl ChainClient {
    /// `None` if the plugin stage has stopped.
    fn ask<T: Send + 'static>(&self, question: impl FnOnce(&mut Chain) -> T + Send + 'static) -> Option<T> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.questions.send(Box::new(move |chain| _ = answer.send(question(chain)))).ok()?;
        answered.recv().ok()
    }

    /// It asks once for each table version.
    pub fn into_key_columns(self) -> KeyColumns {
        let mut known = HashMap::new();
        Box::new(move |table: &Arc<Table>| {
            if self.are_keys_stale.swap(false, Ordering::Relaxed) {
                known.clear();
            }
            if let Some(columns) = known.get(&(table.id, table.version)) {
                return Arc::clone(columns);
            }
            let asked = table.clone();
            let answer = self.ask(move |chain| chain.steering(&asked).ok().map(|steering| Arc::from(steering.key)));
            // With no answer, the plugins have stopped or refuse the table. None of its rows is sent then, and its
            // first batch reports why.
            let Some(columns) = answer.flatten() else { return Arc::default() };
            known.insert((table.id, table.version), Arc::clone(&columns));
            columns
        })
    }

    pub fn into_exposure_query(self) -> ExposureQuery {
        Box::new(move |table| {
            let table = table.clone();
            let outline = self.ask(move |chain| chain.outline(&table).ok()).flatten();
            // With no answer, none of the table's rows is sent, and its first batch reports why.
            outline.map(|it| Exposure { hidden: it.hidden_columns(), is_withheld: it.is_withheld }).unwrap_or_default()
        })
    }

    pub fn into_bulk_gate(self) -> BulkGate {
        Box::new(move |changes| self.ask(|chain| chain.admit_bulk_changes(changes)).ok_or_else(next_stage_has_gone)?)
    }
}
