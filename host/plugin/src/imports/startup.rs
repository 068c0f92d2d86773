//! `manifest` and `setup`.

use orefine_model::settings::Pattern;
use orefine_model::{Error, Result};
use wasmtime::component::Resource;

use super::plans::LONGEST_PATTERN;
use super::{ENTRY_SIZE, HostResult};
use crate::grants::GrantedStore;
use crate::plugin::broken;
use crate::sandbox::wit::startup as wit;
use crate::sandbox::{CallSubject, InstanceState, printable};
use crate::{Manifest, Setting};

const MOST_WATCHES: usize = 64;

/// What a plugin declared on reading its config.
#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub is_deterministic: Option<bool>,
    pub key_recipe: Option<String>,
    /// It has one if it keeps state.
    pub state_version: Option<String>,
    pub watches: Vec<Pattern>,
}

type ManifestHandle = Resource<wit::Manifest>;
type SetupHandle = Resource<wit::Setup>;

impl InstanceState {
    fn edit_manifest(&mut self, handle: &ManifestHandle, edit: impl FnOnce(&mut Manifest)) -> HostResult {
        edit(self.subject(handle, |subject| if let CallSubject::Manifest(it) = subject { Some(it) } else { None })?);
        Ok(())
    }

    fn setup(&mut self, handle: &SetupHandle) -> Result<&mut Setup> {
        self.subject(handle, |subject| if let CallSubject::Setup(it) = subject { Some(it) } else { None })
    }
}

impl wit::HostManifest for InstanceState {
    fn set_name(&mut self, handle: ManifestHandle, name: String) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.name = printable(&name))
    }

    fn set_version(&mut self, handle: ManifestHandle, version: String) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.version = printable(&version))
    }

    fn set_description(&mut self, handle: ManifestHandle, description: String) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.description = printable(&description))
    }

    fn add_setting(&mut self, handle: ManifestHandle, name: String, description: String, required: bool) -> HostResult {
        self.charge(ENTRY_SIZE + name.len() + description.len())?;
        let setting = Setting { name: printable(&name), description: printable(&description), required };
        self.edit_manifest(&handle, |manifest| manifest.settings.push(setting))
    }

    fn request_store(&mut self, handle: ManifestHandle, reason: String) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.store_request = Some(printable(&reason)))
    }

    fn request_http(&mut self, handle: ManifestHandle, reason: String) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.http_request = Some(printable(&reason)))
    }

    fn set_deterministic(&mut self, handle: ManifestHandle) -> HostResult {
        self.edit_manifest(&handle, |manifest| manifest.deterministic = true)
    }

    fn drop(&mut self, _: ManifestHandle) -> HostResult {
        Ok(())
    }
}

impl wit::HostSetup for InstanceState {
    fn config(&mut self, handle: SetupHandle) -> HostResult<String> {
        self.setup(&handle)?;
        Ok(self.environment.settings.clone())
    }

    fn require_store(&mut self, handle: SetupHandle) -> HostResult {
        self.setup(&handle)?;
        self.environment.store.as_ref().ok_or_else(GrantedStore::denial)?;
        Ok(())
    }

    fn require_http(&mut self, handle: SetupHandle, url: String) -> HostResult {
        self.setup(&handle)?;
        Ok(self.environment.http.require(&url)?)
    }

    fn set_deterministic(&mut self, handle: SetupHandle, deterministic: bool) -> HostResult {
        self.setup(&handle)?.is_deterministic = Some(deterministic);
        Ok(())
    }

    fn set_key_recipe(&mut self, handle: SetupHandle, recipe: String) -> HostResult {
        self.setup(&handle)?.key_recipe = Some(recipe);
        Ok(())
    }

    fn keep_state(&mut self, handle: SetupHandle, version: String) -> HostResult {
        self.setup(&handle)?.state_version = Some(version);
        Ok(())
    }

    fn watch(&mut self, handle: SetupHandle, pattern: String) -> HostResult {
        let watches = &mut self.setup(&handle)?.watches;
        if watches.len() == MOST_WATCHES || pattern.len() > LONGEST_PATTERN {
            let limits = format!("it may watch {MOST_WATCHES} patterns, each of at most {LONGEST_PATTERN} bytes");
            return Err(broken(limits).into());
        }
        watches.push(Pattern::new(&pattern).map_err(Error::usage)?);
        Ok(())
    }

    fn drop(&mut self, _: SetupHandle) -> HostResult {
        Ok(())
    }
}
