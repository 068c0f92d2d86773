//! A plugin for testing the host. Its config says what to plan, and each cell says what to do.

mod lobs;
mod misdeeds;
mod rows;

use std::sync::OnceLock;

use orefine::plugin::schema::Table;
use orefine::plugin::startup::{Manifest, Setup};
use orefine::plugin::types::{Cells, Failure, Heap, Values};
use serde_json::Value;

wit_bindgen::generate!({ path: ["../../../wit", "wit"], world: "orefine:puppet/puppet", generate_all });

struct Puppet;

export!(Puppet);

static CONFIG: OnceLock<Value> = OnceLock::new();

fn setting(name: &str) -> &'static Value {
    &CONFIG.get().expect("the host configures first")[name]
}

/// The columns that a setting's pattern stands for.
fn selected(table: &Table, name: &str) -> Vec<u32> {
    setting(name).as_str().map(|pattern| table.select(pattern)).unwrap_or_default()
}

impl exports::orefine::plugin::lifecycle::Guest for Puppet {
    fn describe(manifest: Manifest) {
        manifest.set_name("puppet");
        manifest.set_version("1.0.0");
        manifest.set_description("Does as it is told");
        for name in "columns distinct converts read key remove rename record lobs lob_records secret refuse".split(' ')
        {
            manifest.add_setting(name, "See the source", false);
        }
        manifest.request_store("to be told to put");
        manifest.request_http("to be told to get");
        manifest.set_deterministic();
    }

    fn configure(setup: Setup) -> Result<(), Failure> {
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(|place| format!("{}:{}", place.file(), place.line()));
            let message = panic.payload_as_str().unwrap_or_default();
            orefine::plugin::system::report_panic(message, &place.unwrap_or_default());
        }));
        CONFIG.get_or_init(|| serde_json::from_str(&setup.config()).unwrap());
        if let Some(secret) = setting("secret").as_str() {
            setup.set_key_recipe(secret);
        }
        match setting("refuse").as_str() {
            Some("config") => return Err(Failure::Failed("told to".into())),
            Some("for now") => return Err(Failure::TryLater("not ready".into())),
            Some("no store") => setup.require_store(),
            Some("no http") => setup.require_http("https://tokens.example/v1"),
            Some("to be judged") => setup.set_deterministic(false),
            _ => {}
        }
        Ok(())
    }
}

/// `states` and, for the cells that are values, their text.
fn text_cells(states: Vec<u8>, texts: &[impl AsRef<[u8]>]) -> Cells {
    let mut heap = Heap { offsets: vec![0], bytes: Vec::new() };
    for (text, &state) in texts.iter().zip(&states) {
        if state == 0 {
            heap.bytes.extend(text.as_ref());
        }
        heap.offsets.push(heap.bytes.len() as u32);
    }
    Cells { states, values: Values::Heap(heap) }
}

fn texts(cells: &Cells) -> Vec<String> {
    let Values::Heap(heap) = &cells.values else { panic!("the column is not text") };
    let text = |ends: &[u32]| String::from_utf8_lossy(&heap.bytes[ends[0] as usize..ends[1] as usize]).into_owned();
    heap.offsets.windows(2).map(text).collect()
}
