//! Topic to topic: change topics for workers to read, and the campaign that faults those workers.

mod campaign;
pub mod connect;
mod feed;
mod judge;
mod reading;

pub use campaign::WorkerCampaign;
pub use feed::{ChangeTopic, Feed, envelope, optional, required};
pub use reading::{RawRecord, TopicJudge};
