//! `orefine config`.

use orefine_model::Result;

use crate::config::reference;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    form: ConfigDocument,
}

#[derive(clap::Subcommand)]
enum ConfigDocument {
    /// Print every key with its type and meaning, as Markdown
    Reference,
    /// Print the JSON Schema, for editors
    Schema,
}

pub fn run(args: Args) -> Result<()> {
    match args.form {
        ConfigDocument::Reference => output::print(reference::page().trim_end()),
        ConfigDocument::Schema => output::print(format_args!("{:#}", reference::schema())),
    }
}
