//! A stand-in for Confluent's schema registry, written from its REST reference, for the tests that need one to fail
//! or to ask for a login. [`crate::Apicurio`] is a real one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use apache_avro::Schema;
use apache_avro::schema_compatibility::{Compatibility, SchemaCompatibility};
use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response, Server};

/// It keeps BACKWARD compatibility, the registry's default.
pub struct Registry {
    pub url: String,
    server: Arc<Server>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    /// A schema's id is its index plus 1.
    schemas: Vec<String>,
    /// The ids of each subject's versions.
    subjects: BTreeMap<String, Vec<usize>>,
    failures: VecDeque<u32>,
    authorization: Option<String>,
}

/// A body, or an `error_code`.
type Reply = Result<Value, u32>;

impl Registry {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let contents = Arc::<Mutex<Contents>>::default();
        let registry = Self {
            url: format!("http://{}", server.server_addr()),
            server: server.clone(),
            contents: contents.clone(),
        };
        std::thread::spawn(move || server.incoming_requests().for_each(|request| respond(&contents, request)));
        registry
    }

    /// The schemas of each subject, oldest first.
    pub fn subjects(&self) -> BTreeMap<String, Vec<Value>> {
        let contents = self.contents.lock().unwrap();
        let schemas =
            |ids: &[usize]| ids.iter().map(|id| serde_json::from_str(&contents.schemas[id - 1]).unwrap()).collect();
        contents.subjects.iter().map(|(subject, ids)| (subject.clone(), schemas(ids))).collect()
    }

    /// Answers the next requests with these values of `error_code`, such as 50003.
    pub fn fail_next(&self, error_codes: &[u32]) {
        self.contents.lock().unwrap().failures.extend(error_codes);
    }

    /// Forgets the failures that are left.
    pub fn stop_failing(&self) {
        self.contents.lock().unwrap().failures.clear();
    }

    /// Refuses requests without this `Authorization` header. `None` lets all in again.
    pub fn require_authorization(&self, header: Option<&str>) {
        self.contents.lock().unwrap().authorization = header.map(str::to_owned);
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn respond(contents: &Mutex<Contents>, mut request: Request) {
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let (status, body) = match contents.lock().unwrap().answer(&request, body["schema"].as_str()) {
        Ok(body) => (200, body),
        Err(code) => (if code > 999 { code / 100 } else { code }, json!({"error_code": code, "message": "refused"})),
    };
    let content_type = Header::from_bytes("Content-Type", "application/vnd.schemaregistry.v1+json").unwrap();
    let _ = request.respond(Response::from_string(body.to_string()).with_status_code(status).with_header(content_type));
}

impl Contents {
    fn answer(&mut self, request: &Request, schema: Option<&str>) -> Reply {
        let given = request.headers().iter().find(|header| header.field.equiv("Authorization"));
        if self.authorization.is_some() && self.authorization.as_deref() != given.map(|header| header.value.as_str()) {
            return Err(401);
        }
        if let Some(code) = self.failures.pop_front() {
            return Err(code);
        }
        let path = request.url().split('?').next().unwrap_or_default().trim_matches('/');
        let schema = || {
            serde_json::from_str::<Value>(schema.unwrap_or_default()).map(|json| json.to_string()).map_err(|_| 42201u32)
        };
        match (request.method(), &path.split('/').collect::<Vec<_>>()[..]) {
            (Method::Get, ["subjects"]) => Ok(json!(self.subjects.keys().collect::<Vec<_>>())),
            (Method::Get, ["config"]) => Ok(json!({"compatibilityLevel": "BACKWARD"})),
            (Method::Get, ["schemas", "ids", id]) => {
                let index = id.parse::<usize>().ok().and_then(|id| id.checked_sub(1));
                index.and_then(|index| self.schemas.get(index)).map(|schema| json!({"schema": schema})).ok_or(40403)
            }
            (Method::Get, ["subjects", subject, "versions", "latest"]) => {
                Ok(self.version(subject, self.ids(subject)?.len() - 1))
            }
            (Method::Post, ["subjects", subject]) => Ok(self.version(subject, self.find(subject, &schema()?)?)),
            (Method::Post, ["subjects", subject, "versions"]) => self.register(subject, schema()?),
            (Method::Post, ["compatibility", "subjects", subject, "versions", "latest"]) => {
                Ok(json!({"is_compatible": self.reads_latest(subject, &schema()?)?}))
            }
            _ => Err(404),
        }
    }

    fn ids(&self, subject: &str) -> Result<&Vec<usize>, u32> {
        self.subjects.get(subject).ok_or(40401)
    }

    fn find(&self, subject: &str, schema: &str) -> Result<usize, u32> {
        self.ids(subject)?.iter().position(|id| self.schemas[id - 1] == schema).ok_or(40403)
    }

    fn version(&self, subject: &str, index: usize) -> Value {
        let id = self.subjects[subject][index];
        json!({"subject": subject, "id": id, "version": index + 1, "schema": self.schemas[id - 1]})
    }

    fn reads_latest(&self, subject: &str, schema: &str) -> Result<bool, u32> {
        let parse = |text: &str| Schema::parse_str(text).map_err(|_| 42201u32);
        let latest = &self.schemas[self.ids(subject)?.last().expect("a subject has a version") - 1];
        Ok(matches!(SchemaCompatibility::can_read(&parse(latest)?, &parse(schema)?), Ok(Compatibility::Full)))
    }

    fn register(&mut self, subject: &str, schema: String) -> Reply {
        if let Ok(index) = self.find(subject, &schema) {
            return Ok(json!({"id": self.subjects[subject][index]}));
        }
        if self.subjects.contains_key(subject) && !self.reads_latest(subject, &schema)? {
            return Err(40901);
        }
        let known = self.schemas.iter().position(|known| *known == schema);
        let id = 1 + known.unwrap_or(self.schemas.len());
        self.schemas.extend(known.is_none().then_some(schema));
        self.subjects.entry(subject.to_owned()).or_default().push(id);
        Ok(json!({"id": id}))
    }
}
