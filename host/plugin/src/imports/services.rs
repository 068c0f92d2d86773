//! `system`, `store` and `http`.

use std::time::{SystemTime, UNIX_EPOCH};

use ring::rand::{SecureRandom, SystemRandom};
use wasmtime::component::Resource;

use super::Reply;
use crate::grants::{Exchange, Store};
use crate::plugin::broken;
use crate::sandbox::wit::types::Failure;
use crate::sandbox::wit::{content, http, store, system};
use crate::sandbox::{Service, State, printable};

const LONGEST_PLACE: usize = 300;

impl system::Host for State {
    fn log(&mut self, level: system::Level, message: String) -> Reply {
        self.voice.say(level, &message);
        Ok(())
    }

    fn report_panic(&mut self, message: String, place: String) -> Reply {
        let place = printable(place.lines().next().unwrap_or_default()).chars().take(LONGEST_PLACE).collect();
        self.call.panic.get_or_insert((message, place));
        Ok(())
    }

    fn now(&mut self) -> Reply<i64> {
        Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64)
    }

    fn random(&mut self, length: u32) -> Reply<Vec<u8>> {
        if length > 1 << 20 {
            return Err(broken("it asked for over 1 MiB of random bytes at once").into());
        }
        let mut bytes = vec![0; length as usize];
        SystemRandom::new().fill(&mut bytes).map_err(|_| wasmtime::format_err!("the system has no randomness"))?;
        Ok(bytes)
    }
}

impl store::Host for State {
    async fn put(
        &mut self,
        name: String,
        content: Resource<content::Lob>,
        content_type: Option<String>,
    ) -> Reply<String> {
        let environment = self.environment.clone();
        let store = environment.store.as_ref().ok_or_else(Store::denial)?;
        let lob = self.lob_behind(&content)?;
        self.call.waiting_on = Some(Service::Store);
        let url = store.put(&name, lob, content_type).await?;
        self.call.waiting_on = None;
        Ok(url)
    }
}

impl http::Host for State {
    async fn send(&mut self, request: http::Request) -> Reply<Result<http::Response, Failure>> {
        let environment = self.environment.clone();
        let origin = url::Url::parse(&request.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        self.call.last_exchange = Some(format!("no answer from {origin}"));
        self.call.waiting_on = Some(Service::Http);
        let exchange = environment.http.send(request, environment.limits.output).await?;
        self.call.waiting_on = None;
        (self.call.unanswered, self.call.unauthorized) = (None, None);
        if let Exchange::Answered(response) | Exchange::Unauthorized(response, _) = &exchange {
            self.call.last_exchange = Some(format!("{origin} answered HTTP {}", response.status));
        }
        Ok(match exchange {
            Exchange::Answered(response) => Ok(response),
            Exchange::Unauthorized(response, origin) => {
                self.call.unauthorized = Some(format!("{origin} answered {}", response.status));
                Ok(response)
            }
            Exchange::Unanswered(why) => Err(Failure::TryLater(self.call.unanswered.insert(why).clone())),
        })
    }
}
