//! `orefine plugin list`.

use console::style;
use orefine_model::Result;
use orefine_plugin::PluginFile;

use super::inspect::print_settings;
use crate::output::print;

pub fn run() -> Result<()> {
    for name in orefine_plugin::bundled_names() {
        let manifest = orefine_plugin::inspect(&PluginFile::Bundled(name.to_owned()))?;
        print(format_args!("{}: {}", style(name).bold(), manifest.description))?;
        print_settings(&manifest)?;
        print("")?;
    }
    Ok(())
}
