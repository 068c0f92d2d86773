//! The binary against a real Oracle database: the documented set-up, a probe of each unconfirmed reading, and a workload
//! that `orefine verify` judges.

mod container;
mod manual;
mod pipeline;
mod probes;
mod site;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result};

use container::Container;
use site::Site;

/// Test orefine against Oracle Database Free in Docker, or against a scratch database of yours
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask oracle")]
pub struct Args {
    /// Use this database, as HOST:PORT/SERVICE of a non-CDB or a CDB's root, with SYS's password in
    /// OREFINE_SYS_PASSWORD. It turns on force logging and supplemental logging there, and switches logs many times
    #[arg(long, value_name = "ADDRESS")]
    connect: Option<String>,
    /// In a CDB, the service of the PDB that is to hold the tables
    #[arg(long, value_name = "SERVICE", default_value = container::PDB)]
    pdb: String,
    /// An open physical standby of that database, for the probe that needs one
    #[arg(long, value_name = "ADDRESS", requires = "connect")]
    standby: Option<String>,
    /// The image to start without --connect; a tag of gvenzl/oracle-free
    #[arg(long, default_value = container::IMAGE, conflicts_with = "connect")]
    image: String,
    /// The folder of Oracle's client library [default: the system's library path]
    #[arg(long, value_name = "FOLDER")]
    client_dir: Option<PathBuf>,
    /// How many rounds of writes, log switches, kills and DDL
    #[arg(long, default_value_t = 20)]
    rounds: u32,
    /// Where to make this run's folder of captures and logs
    #[arg(long, value_name = "FOLDER", default_value = "target/oracle")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let client_dir = args.client_dir.as_ref().map(std::path::absolute).transpose()?;
    site::load_client(client_dir.as_deref())?;
    crate::binary();
    let out = std::path::absolute(args.out.join(jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%S").to_string()))?;
    std::fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;

    let container;
    let (address, password) = match &args.connect {
        Some(address) => {
            let password = std::env::var("OREFINE_SYS_PASSWORD");
            (address.clone(), password.context("--connect needs the password of SYS in OREFINE_SYS_PASSWORD")?)
        }
        None => {
            container = Container::start(&args.image, &out.join("container.log"))?;
            (container.address.clone(), container.password.clone())
        }
    };
    let site = Site::set_up(&address, &args.pdb, &password, client_dir)?;
    let probed = probes::run(&site, args.standby.as_deref(), &out);
    let judged = workload::run(&site, args.rounds, &out);
    println!("\nThe rows and logs are in {}. Please send us that folder.", out.display());
    judged.and(probed)
}
