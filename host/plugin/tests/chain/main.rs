//! The chain against real guests: `tests/guests/puppet`, which does what each cell tells it, and hand-written ones.

mod fail_closed;
mod faults;
mod http;
mod loading;
mod lobs;
mod rig;
mod rows;
mod store;
