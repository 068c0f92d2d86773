//! `orefine plugin`: from nothing to a tested plugin.

mod bench;
mod build;
mod difference;
mod embedded;
mod inspect;
mod list;
mod new;
mod project;
mod state;
mod test;
mod wit;

use orefine_model::{Code, Result};

/// A toolchain is missing, or it refused the plugin's source.
const BUILD_FAILED: Code = Code::new(7090);
/// A plugin's output is not the expected one.
const TEST_FAILED: Code = Code::new(7091);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: PluginAction,
}

#[derive(clap::Subcommand)]
enum PluginAction {
    /// Write a new plugin project, with a sample capture and its expected output
    New(new::Args),
    /// Compile a plugin project to plugin.wasm
    Build(build::Args),
    /// Run a plugin on captures in the production sandbox, and compare with the expected output
    Test(test::Args),
    /// Time the plugins of a config on a capture
    Bench(bench::Args),
    /// Show a plugin's interfaces, settings and rights, and what it does to tables
    Inspect(inspect::Args),
    /// List the bundled plugins and their settings
    List,
    /// Print the plugin contract as one WIT file, to make bindings for any language from
    Wit,
    /// Show what a pipeline's plugins remember, or have it built anew
    State(state::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        PluginAction::New(args) => new::run(args),
        PluginAction::Build(args) => build::run(args),
        PluginAction::Test(args) => test::run(args),
        PluginAction::Bench(args) => bench::run(args),
        PluginAction::Inspect(args) => inspect::run(args),
        PluginAction::List => list::run(),
        PluginAction::Wit => wit::run(),
        PluginAction::State(args) => state::run(args),
    }
}
