//! The stand-ins for start-up, LOB content, the store, HTTP, logs, the clock and randomness.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::http::{Request, Response};
use crate::testing::{Json, Object};
use crate::{Error, Result, bail, host};

type Server = Box<dyn FnMut(Request) -> Result<Response>>;

#[derive(Default)]
pub struct Services {
    pub server: Option<Server>,
    pub objects: Vec<Object>,
}

thread_local! {
    /// Each test has a thread of its own.
    pub static SERVICES: RefCell<Services> = RefCell::default();
}

/// The settings that the plugin lists.
#[derive(Default)]
pub struct Manifest(RefCell<Vec<String>>);

impl Manifest {
    pub fn add_setting(&self, name: &str, _description: &str, _required: bool) {
        self.0.borrow_mut().push(name.to_owned());
    }

    pub fn request_store(&self, _reason: &str) {}

    pub fn request_http(&self, _reason: &str) {}

    pub fn set_deterministic(&self) {}

    pub fn check(&self, config: &Json) -> Result<()> {
        let (listed, config) = (self.0.borrow(), config.as_object().ok_or("the test's config must be an object")?);
        match config.keys().find(|key| !listed.is_empty() && !listed.contains(key)) {
            Some(key) => bail!("config key `{key}` is not among those that `describe` lists"),
            None => Ok(()),
        }
    }
}

/// The config as JSON. A test grants everything.
pub struct Setup {
    pub config: String,
    pub watches: Rc<RefCell<Vec<String>>>,
}

impl Setup {
    pub fn config(&self) -> String {
        self.config.clone()
    }

    pub fn keep_state(&self, _version: &str) {}

    pub fn watch(&self, pattern: &str) {
        self.watches.borrow_mut().push(pattern.to_owned());
    }

    pub fn require_store(&self) {}

    pub fn require_http(&self, _url: &str) {}

    pub fn set_deterministic(&self, _deterministic: bool) {}

    pub fn set_key_recipe(&self, _recipe: &str) {}
}

#[derive(Clone)]
pub struct Lob(Rc<[u8]>);

impl Lob {
    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn read(&self, offset: u64, length: u32) -> Vec<u8> {
        let rest = &self.0[offset.min(self.size()) as usize..];
        rest[..rest.len().min(length as usize)].to_vec()
    }

    pub fn sha256(&self) -> Vec<u8> {
        Sha256::digest(&self.0).to_vec()
    }
}

pub struct LobWriter(RefCell<Vec<u8>>);

impl LobWriter {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn write(&self, bytes: &[u8]) {
        self.0.borrow_mut().extend_from_slice(bytes);
    }

    pub fn finish(&self) -> Lob {
        Lob(self.0.take().into())
    }
}

pub fn put(name: &str, content: &Lob, content_type: Option<&str>) -> String {
    let object = Object { name: name.into(), content: content.0.to_vec(), content_type: content_type.map(Into::into) };
    SERVICES.with_borrow_mut(|services| services.objects.push(object));
    format!("store://{name}")
}

pub fn send(request: &host::Request) -> Result<host::Response, host::Failure> {
    let host::Request { method, url, headers, body } = request.clone();
    let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
    let response = SERVICES.with_borrow_mut(|services| match &mut services.server {
        Some(server) => server(Request { method, url, headers, body }),
        None => bail!("the plugin sent a request: answer it with `testing::serve`"),
    });
    let Response { status, headers, body } = response.map_err(Error::into_failure)?;
    let headers = headers.into_iter().map(|(name, value)| host::Header { name, value }).collect();
    Ok(host::Response { status, headers, body })
}

pub fn log(level: host::Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64)
}

pub fn random(length: u32) -> Vec<u8> {
    let seed = RandomState::new();
    (0..length).map(|place| seed.hash_one(place) as u8).collect()
}
