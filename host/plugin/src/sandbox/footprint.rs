//! Estimates the host memory that a plugin's core instances take besides their linear memories and tables. wasmtime's
//! resource limiter does not count it.

use orefine_model::Result;
use orefine_model::settings::Size;
use wasmparser::{ComponentInstance, Instance, Parser, Payload};

use super::state::over_limit;

/// A Python plugin, which links its interpreter from several modules, has about a tenth of this.
pub(super) const MOST_INSTANCES: usize = 256;
/// The most that an instance keeps for one function, global, import or element of its module.
const ITEM_SIZE: u64 = 32;

/// An upper bound, computed from the file alone, because even compiling thousands of instantiations would be costly.
#[derive(Default)]
struct InstanceFootprint {
    instances: u64,
    /// Of the largest module.
    items: u64,
}

/// Refuses a file whose instances could take more than `memory` by themselves.
pub(super) fn check(bytes: &[u8], memory: Size) -> Result<()> {
    // The compiler reports a malformed file.
    let InstanceFootprint { instances, items } = measure(bytes).unwrap_or_default();
    if instances > MOST_INSTANCES as u64 {
        let cause = format!("the plugin has {instances} core instances, and the most is {MOST_INSTANCES}");
        let error = orefine_model::Error::new(crate::codes::OVER_LIMIT, cause);
        return Err(error.with_remedy("have its author link it into fewer modules"));
    }
    if instances.saturating_mul(items).saturating_mul(ITEM_SIZE) > memory.0 {
        return Err(over_limit(
            &format!("needed, for its {instances} core instances, more memory than"),
            memory,
            "memory",
        ));
    }
    Ok(())
}

fn measure(bytes: &[u8]) -> wasmparser::Result<InstanceFootprint> {
    // The modules and components that are being read, outermost first.
    let mut open: Vec<InstanceFootprint> = Vec::new();
    // The largest of those that have ended. Each instantiation is taken to be of that one.
    let mut largest = InstanceFootprint::default();
    for payload in Parser::new(0).parse_all(bytes) {
        let (instances, items) = match payload? {
            Payload::Version { .. } => {
                open.push(InstanceFootprint::default());
                continue;
            }
            Payload::End(_) => {
                let ended = open.pop().unwrap_or_default();
                largest.instances = largest.instances.max(ended.instances);
                largest.items = largest.items.max(ended.items);
                continue;
            }
            Payload::InstanceSection(section) => (count(section, |it| matches!(it, Instance::Instantiate { .. })), 0),
            Payload::ComponentInstanceSection(section) => {
                let components = count(section, |it| matches!(it, ComponentInstance::Instantiate { .. }));
                (components.saturating_mul(largest.instances), 0)
            }
            Payload::FunctionSection(section) => (0, section.count() as usize),
            Payload::GlobalSection(section) => (0, section.count() as usize),
            // Count one item for every two bytes. An import takes at least two bytes of the file. An element takes at
            // least one, and costs at most half an item.
            Payload::ImportSection(section) => (0, section.range().len() / 2),
            Payload::ElementSection(section) => (0, section.range().len() / 2),
            _ => continue,
        };
        if let Some(current) = open.last_mut() {
            current.instances = current.instances.saturating_add(instances);
            current.items += items as u64;
        }
    }
    Ok(largest)
}

fn count<T>(entries: impl IntoIterator<Item = wasmparser::Result<T>>, test: impl Fn(&T) -> bool) -> u64 {
    entries.into_iter().map_while(|entry| entry.ok()).filter(test).count() as u64
}
