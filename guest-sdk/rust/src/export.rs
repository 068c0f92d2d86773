//! The component's exports: they keep the config and the plans between calls.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::thread::LocalKey;

use crate::bindings::lifecycle::exports::orefine::plugin::lifecycle;
use crate::bindings::lobs::exports::orefine::plugin::lobs;
use crate::bindings::rows::exports::orefine::plugin::rows;
use crate::host::{self, Failure};
use crate::lobs::PlannedLobs;
use crate::rows::PlannedRows;
use crate::{Error, LobTransform, Manifest, Result, RowTransform, Setup};

/// A static cannot be generic, so each holds its [`State`] as `Any`.
type Slot = RefCell<Option<Box<dyn Any>>>;

thread_local! {
    static ROWS: Slot = RefCell::default();
    static LOBS: Slot = RefCell::default();
}

struct State<C, P> {
    config: C,
    plans: BTreeMap<u32, P>,
}

impl<C: 'static, P: 'static> State<C, P> {
    fn install(slot: &'static LocalKey<Slot>, config: C) {
        slot.set(Some(Box::new(Self { config, plans: BTreeMap::new() })));
    }

    fn with(slot: &'static LocalKey<Slot>, call: impl FnOnce(&mut Self) -> Result<()>) -> Result<(), Failure> {
        slot.with_borrow_mut(|state| {
            let state = state.as_mut().and_then(|state| state.downcast_mut());
            call(state.expect("the host configures an instance first")).map_err(Error::into_failure)
        })
    }

    fn planned(&mut self, id: u32) -> &mut P {
        self.plans.get_mut(&id).expect("the host plans a table before its data")
    }
}

/// One of a plugin's transforms.
pub trait Part {
    fn describe(manifest: &mut Manifest);

    fn configure(setup: &mut Setup) -> Result<()>;
}

/// What `Cargo.toml` says of the plugin.
pub trait Package {
    const NAME: &str;
    const VERSION: &str;
    const DESCRIPTION: &str;
}

pub struct Lifecycle<K, P>(PhantomData<(K, P)>);

impl<K: Package, P: Part> lifecycle::Guest for Lifecycle<K, P> {
    fn describe(manifest: host::Manifest) {
        report_panics();
        manifest.set_name(K::NAME);
        manifest.set_version(K::VERSION);
        manifest.set_description(K::DESCRIPTION);
        P::describe(&mut Manifest(manifest));
    }

    fn configure(setup: host::Setup) -> Result<(), Failure> {
        report_panics();
        P::configure(&mut Setup::new(setup)).map_err(Error::into_failure)
    }
}

/// Without this the host would see only a trap.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let payload = panic.payload();
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let place = panic.location().map(|place| format!("{}:{}", place.file(), place.line()));
        host::report_panic(message.unwrap_or("a panic without a message"), &place.unwrap_or_default());
    }));
}

impl<A: Part, B: Part> Part for (A, B) {
    fn describe(manifest: &mut Manifest) {
        A::describe(manifest);
        B::describe(manifest);
    }

    fn configure(setup: &mut Setup) -> Result<()> {
        A::configure(setup)?;
        B::configure(setup)
    }
}

pub struct Rows<T>(PhantomData<T>);

type RowState<T> = State<<T as RowTransform>::Config, PlannedRows<T>>;

impl<T: RowTransform> Part for Rows<T> {
    fn describe(manifest: &mut Manifest) {
        T::describe(manifest);
    }

    fn configure(setup: &mut Setup) -> Result<()> {
        setup.start(T::start).map(|config| RowState::<T>::install(&ROWS, config))
    }
}

impl<T: RowTransform> rows::Guest for Rows<T> {
    fn plan(id: u32, table: host::Table, plan: host::RowPlan) -> Result<(), Failure> {
        RowState::<T>::with(&ROWS, |state| {
            state.plans.insert(id, PlannedRows::plan(&state.config, table, plan)?);
            Ok(())
        })
    }

    fn transform(id: u32, changes: host::Changes) -> Result<(), Failure> {
        RowState::<T>::with(&ROWS, |state| state.planned(id).transform(changes))
    }
}

pub struct Lobs<T>(PhantomData<T>);

type LobState<T> = State<<T as LobTransform>::Config, PlannedLobs<T>>;

impl<T: LobTransform> Part for Lobs<T> {
    fn describe(manifest: &mut Manifest) {
        T::describe(manifest);
    }

    fn configure(setup: &mut Setup) -> Result<()> {
        setup.start(T::start).map(|config| LobState::<T>::install(&LOBS, config))
    }
}

impl<T: LobTransform> lobs::Guest for Lobs<T> {
    fn plan(id: u32, table: host::Table, plan: host::LobPlan) -> Result<(), Failure> {
        LobState::<T>::with(&LOBS, |state| {
            state.plans.insert(id, PlannedLobs::plan(&state.config, table, plan)?);
            Ok(())
        })
    }

    fn transform(id: u32, column: u32, value: host::LobValue) -> Result<(), Failure> {
        LobState::<T>::with(&LOBS, |state| state.planned(id).transform(column, value))
    }
}
