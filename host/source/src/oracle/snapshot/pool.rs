//! The threads that read chunks, each on a connection of its own.

use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use orefine_model::{Result, Stop};

use super::chunk::{Chunk, Job};
use crate::oracle::fault::Attempt;
use crate::oracle::mine::MinerContext;
use crate::oracle::session::Interrupt;
use crate::oracle::site::ReadSession;
use crate::oracle::stream::no_thread;

type Order = (Job, Sender<Attempt<Chunk>>);

/// Dropping it cancels what is being read, and closes the connections.
pub struct Pool {
    orders: Option<Sender<Order>>,
    threads: Vec<JoinHandle<()>>,
    finish: Stop,
    interrupt: Interrupt,
}

impl Pool {
    pub fn start(context: &MinerContext, size: usize) -> Result<Self> {
        let (orders, queue) = crossbeam_channel::unbounded();
        let mut pool = Self {
            orders: Some(orders),
            threads: Vec::new(),
            finish: Stop::default(),
            interrupt: Interrupt::default(),
        };
        for _ in 0..size {
            let reader = ReadSession::new(context.site.clone(), pool.interrupt.clone());
            let (context, queue, finish) = (context.clone(), queue.clone(), pool.finish.clone());
            let thread = thread::Builder::new().name("snapshot".into());
            pool.threads.push(thread.spawn(move || serve(reader, &context, queue, &finish)).map_err(no_thread)?);
        }
        Ok(pool)
    }

    /// Where the chunk will arrive.
    pub fn order(&self, job: Job) -> Receiver<Attempt<Chunk>> {
        let (answer, arrival) = crossbeam_channel::bounded(1);
        // If every thread has panicked, the answer is dropped, which the caller sees.
        if let Some(orders) = &self.orders {
            let _ = orders.send((job, answer));
        }
        arrival
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.orders = None;
        self.finish.request();
        self.interrupt.fire_until(|| self.threads.iter().all(JoinHandle::is_finished));
    }
}

fn serve(mut reader: ReadSession, context: &MinerContext, queue: Receiver<Order>, finish: &Stop) {
    for (job, answer) in queue.iter().take_while(|_| !finish.is_requested()) {
        let chunk = reader.run_for(&job.target.table.name, finish, |session| job.read(session, context));
        // The round may have been given up meanwhile.
        let _ = answer.send(chunk);
    }
}
