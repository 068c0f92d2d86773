//! `orefine config`.

use orefine_model::Result;

use crate::config::reference;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    form: Form,
}

#[derive(clap::Subcommand)]
enum Form {
    /// Print every key with its type and meaning, as Markdown
    Reference,
    /// Print the JSON Schema, for editors
    Schema,
}

pub fn run(args: Args) -> Result<()> {
    match args.form {
        Form::Reference => output::print(reference::page().trim_end()),
        Form::Schema => output::print(format_args!("{:#}", reference::schema())),
    }
}
