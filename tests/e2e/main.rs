//! End-to-end tests of the binary. They are one program, so that they link once and share a broker.

mod authoring;
mod bundled;
mod capture_ids;
mod captures;
mod commands;
mod compatibility;
mod deploy;
mod full_disk;
mod init;
mod leaks;
mod manual;
mod monitoring;
mod operating;
mod oracle;
mod plugins;
mod publication;
mod real_oracle;
mod replay;
mod services;
mod ship;
mod simulation;
mod sink;
mod spine;
mod workers;
