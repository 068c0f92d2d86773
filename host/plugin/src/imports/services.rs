//! `system`, `store` and `http`.

use std::time::{SystemTime, UNIX_EPOCH};

use ring::rand::{SecureRandom, SystemRandom};
use wasmtime::component::Resource;

use super::HostResult;
use crate::grants::{GrantedStore, HttpExchange};
use crate::plugin::broken;
use crate::sandbox::wit::types::Failure;
use crate::sandbox::wit::{content, http, store, system};
use crate::sandbox::{InstanceState, Service, printable};

const LONGEST_PLACE: usize = 300;

impl system::Host for InstanceState {
    fn log(&mut self, level: system::Level, message: String) -> HostResult {
        self.voice.say(level, &message);
        Ok(())
    }

    fn report_panic(&mut self, message: String, place: String) -> HostResult {
        let place = printable(place.lines().next().unwrap_or_default()).chars().take(LONGEST_PLACE).collect();
        self.call.panic.get_or_insert((message, place));
        Ok(())
    }

    fn now(&mut self) -> HostResult<i64> {
        Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64)
    }

    fn random(&mut self, length: u32) -> HostResult<Vec<u8>> {
        if length > 1 << 20 {
            return Err(broken("it asked for over 1 MiB of random bytes at once").into());
        }
        let mut bytes = vec![0; length as usize];
        SystemRandom::new().fill(&mut bytes).map_err(|_| wasmtime::format_err!("the system has no randomness"))?;
        Ok(bytes)
    }
}

impl store::Host for InstanceState {
    async fn put(
        &mut self,
        name: String,
        content: Resource<content::Lob>,
        content_type: Option<String>,
    ) -> HostResult<String> {
        let environment = self.environment.clone();
        let store = environment.store.as_ref().ok_or_else(GrantedStore::denial)?;
        let lob = self.lob_behind(&content)?;
        self.call.waiting_on = Some(Service::Store);
        let url = store.put(&name, lob, content_type).await?;
        self.call.waiting_on = None;
        Ok(url)
    }
}

impl http::Host for InstanceState {
    async fn send(&mut self, request: http::Request) -> HostResult<Result<http::Response, Failure>> {
        let environment = self.environment.clone();
        let origin = url::Url::parse(&request.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        self.call.last_exchange = Some(format!("no answer from {origin}"));
        self.call.waiting_on = Some(Service::Http);
        let exchange = environment.http.send(request, environment.limits.output).await?;
        self.call.waiting_on = None;
        (self.call.unanswered, self.call.unauthorized) = (None, None);
        if let HttpExchange::Answered(response) | HttpExchange::Unauthorized(response, _) = &exchange {
            self.call.last_exchange = Some(format!("{origin} answered HTTP {}", response.status));
        }
        Ok(match exchange {
            HttpExchange::Answered(response) => Ok(response),
            HttpExchange::Unauthorized(response, origin) => {
                self.call.unauthorized = Some(format!("{origin} answered {}", response.status));
                Ok(response)
            }
            HttpExchange::Unanswered(why) => Err(Failure::TryLater(self.call.unanswered.insert(why).clone())),
        })
    }
}
