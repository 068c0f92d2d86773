//! How a call went wrong, and what may be done about it.

use orefine_model::{Code, Error};
use wasmtime::{Trap, WasmBacktrace};

use super::engine::refusal_of_system;
use super::state::over_limit;
use super::wit::types::Failure;
use super::{GuestCall, InstanceState, Service, printable};
use crate::codes;
use crate::plugin::broken;

const FRAMES_SHOWN: usize = 6;

#[derive(Debug)]
pub(crate) struct CallFault {
    /// Worded by the host, so it holds no row value.
    pub error: Error,
    said: GuestMessage,
    /// Whether the guest trapped or was interrupted, which leaves its instance unusable.
    pub is_trap: bool,
    /// Whether a retry with fewer changes might succeed, or find the change at fault.
    pub narrows: bool,
}

/// The guest's own message.
#[derive(Debug)]
enum GuestMessage {
    Nothing,
    Withheld,
    Shown(String),
}

impl From<Error> for CallFault {
    fn from(error: Error) -> Self {
        Self { error, said: GuestMessage::Nothing, is_trap: false, narrows: false }
    }
}

impl CallFault {
    /// A failure that an export returned. `failed` makes the error if the failure is permanent.
    pub(super) fn returned(failure: Failure, state: &InstanceState, failed: fn() -> Error) -> Self {
        let (error, message) = match failure {
            Failure::Failed(message) => (failed(), message),
            Failure::TryLater(message) => {
                let cause = format!("plugin `{}` asked to be tried later", state.environment.name);
                (Error::new(codes::TRY_LATER, cause), message)
            }
        };
        if state.environment.is_bundled {
            return Self { said: GuestMessage::Shown(printable(&message)), ..error.into() }.to_error().into();
        }
        Self { said: GuestMessage::new(&message, state), ..error.into() }
    }

    pub(super) fn panicked(message: &str, place: &str, state: &InstanceState) -> Self {
        let place = if place.is_empty() { String::new() } else { format!(" at {place}") };
        let error = Error::new(codes::FAILED, format!("the plugin panicked{place}"));
        Self { said: GuestMessage::new(message, state), is_trap: true, ..error.into() }
    }

    pub(super) fn timed_out(state: &InstanceState, call: &GuestCall) -> Self {
        let (name, limit) = (&state.environment.name, state.environment.limits.time);
        let waited = |code: Code, what: &str| {
            Error::new(code, format!("plugin `{name}` was still waiting for {what} after {limit}"))
                .with_remedy("if it is only slow, raise `limits.time` in the [[plugin]]")
        };
        let error = match call.waiting_on {
            Some(Service::Store) => waited(codes::STORE_UNAVAILABLE, "its store"),
            Some(Service::Http) => waited(codes::TRY_LATER, "an HTTP reply"),
            None => state.out_of_time(),
        };
        Self { is_trap: true, narrows: true, ..error.into() }
    }

    pub(super) fn trapped(trap: &wasmtime::Error, state: &InstanceState, call: &GuestCall) -> Self {
        let error = match (trap.downcast_ref::<Error>(), trap.downcast_ref::<Trap>(), &call.panic) {
            (Some(error), ..) => error.clone(),
            (_, _, Some((message, place))) => return Self::panicked(message, place, state),
            (_, Some(Trap::StackOverflow), _) => {
                over_limit("needed more stack than", state.environment.limits.stack, "stack")
            }
            (_, Some(kind), _) => Error::new(codes::FAILED, format!("the plugin crashed: {kind}{}", frames(trap))),
            _ if trap.is::<wasmtime_wasi::I32Exit>() => Error::new(codes::FAILED, "the plugin called exit"),
            _ => refusal_of_system(trap).unwrap_or_else(|| broken(trap.root_cause())),
        };
        Self { is_trap: true, ..error.into() }
    }

    /// If a plugin fails after a request went unanswered or its credentials were refused, blames that instead of the
    /// change. Otherwise a plugin with careless error handling would have `on_error` skip good changes during an
    /// outage.
    pub(super) fn attribute_to_outage(self, state: &InstanceState, call: &GuestCall) -> Self {
        let name = &state.environment.name;
        let error = match (&call.unanswered, &call.unauthorized, self.error.code()) {
            (Some(why), _, None | Some(codes::FAILED | codes::NO_PLAN | codes::TRY_LATER)) => {
                Error::new(codes::TRY_LATER, format!("plugin `{name}` needs a service that is unavailable ({why})"))
            }
            (_, Some(refusal), None | Some(codes::FAILED | codes::NO_PLAN)) => {
                Error::new(codes::CREDENTIALS_REFUSED, format!("plugin `{name}` failed after {refusal}")).with_remedy(
                    "renew the credentials in the `headers` of `grants.http`, or their rights at that host",
                )
            }
            (None, _, Some(codes::TRY_LATER)) if let Some(exchange) = &call.last_exchange => {
                self.error.clone().with_cause(format!("{} ({exchange})", self.error.cause()))
            }
            _ => return self,
        };
        Self { error, ..self }
    }

    /// Marks a fault as one of a data call, which the changes in that call may have caused.
    pub(crate) fn in_data_call(self) -> Self {
        Self { narrows: self.narrows || !self.error.is_transient(), ..self }
    }

    /// Marks a fault as one that no change caused.
    pub(super) fn in_preparation(self) -> Self {
        Self { narrows: false, ..self }
    }

    /// Whether `on_error` may drop the change. A denial, an outage or a fault of the host never can.
    pub fn is_skippable(&self) -> bool {
        let codes = [codes::FAILED, codes::OVER_LIMIT, codes::BROKEN_CONTRACT, codes::UNFIT_TOPIC];
        self.narrows && self.error.code().is_some_and(|code| codes.contains(&code))
    }

    /// With the guest's message, if that may be shown.
    pub fn to_error(&self) -> Error {
        let cause = match &self.said {
            GuestMessage::Nothing => return self.error.clone(),
            GuestMessage::Shown(message) => format!("{}: {message}", self.error.cause()),
            GuestMessage::Withheld => {
                format!("{}; its message may quote a row, and `show_messages = true` shows it", self.error.cause())
            }
        };
        self.error.clone().with_cause(cause)
    }
}

impl GuestMessage {
    fn new(message: &str, state: &InstanceState) -> Self {
        match message {
            "" => Self::Nothing,
            _ if state.voice.is_heard() => Self::Shown(printable(message)),
            _ => Self::Withheld,
        }
    }
}

/// The innermost functions that have names, with their lines if the file has debug information.
fn frames(trap: &wasmtime::Error) -> String {
    let frames = trap.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames).unwrap_or_default();
    let describe = |frame: &wasmtime::FrameInfo| {
        let name = rustc_demangle::demangle(frame.func_name()?);
        let line = frame.symbols().first().and_then(|symbol| Some(format!(" ({}:{})", symbol.file()?, symbol.line()?)));
        Some(printable(&format!("\nin {name:#}{}", line.unwrap_or_default())))
    };
    frames.iter().filter_map(describe).take(FRAMES_SHOWN).collect()
}
