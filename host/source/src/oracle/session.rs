//! One connection, and the few ways in which the source uses it.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use oracle::sql_type::{InnerValue, OracleType};
use oracle::{Connection, Connector, InitParams, Privilege, Row, RowValue, SqlValue, Statement};
use orefine_model::time::Civil;
use orefine_model::{Error, Moment, Result, Scn};

use super::config::{Login, OracleConfig};
use super::fault::{Attempt, Class, OracleFault};
use super::site::ROOT;
use super::sql::{self, Bind, Query};

const SMALL_FETCH: u32 = 100;
const CANCEL_PAUSE: Duration = Duration::from_millis(20);

pub struct Session {
    connection: Arc<Connection>,
    opened: Instant,
    /// Where a session that began in the root is now.
    container: String,
}

impl Session {
    pub fn open(config: &OracleConfig, login: &Login) -> Attempt<Self> {
        load_client(config)?;
        let password = password(login)?;
        let mut connector =
            Connector::new(login.user.as_deref().unwrap_or(""), password.as_deref().unwrap_or(""), &login.connect);
        connector.external_auth(password.is_none());
        if login.sysdba {
            connector.privilege(Privilege::Sysdba);
        }
        let connection = connector.connect()?;
        connection.set_call_timeout(Some(config.call_timeout.0))?;
        let session = Self { connection: Arc::new(connection), opened: Instant::now(), container: ROOT.into() };
        session.set_formats()?;
        Ok(session)
    }

    fn set_formats(&self) -> Attempt<()> {
        sql::SET_FORMATS.iter().try_for_each(|text| self.execute(text, &[]))
    }

    pub fn set_call_timeout(&self, timeout: Duration) -> Attempt<()> {
        Ok(self.connection.set_call_timeout(Some(timeout))?)
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// Switches a session of a CDB's root to a container.
    pub fn enter(&mut self, container: &str) -> Attempt<()> {
        if self.container != container {
            self.execute(&sql::set_container(container), &[]).map_err(|fault| fault.at(container))?;
            container.clone_into(&mut self.container);
            // A container can have NLS settings of its own.
            self.set_formats()?;
        }
        Ok(())
    }

    pub fn execute(&self, text: &str, binds: &[Bind]) -> Attempt<()> {
        self.prepare(text, binds, 1)?.execute(&[]).map_err(|error| fault_of(text, error.into()))
    }

    /// Shows `visit` each row in the fetch buffer, until it returns `false`.
    pub fn scan(&self, query: &Query, fetch: u32, visit: impl FnMut(Fields<'_>) -> Attempt<bool>) -> Attempt<()> {
        scan(self.prepare(&query.text, &query.binds, fetch)?, visit).map_err(|fault| fault_of(&query.text, fault))
    }

    pub fn rows<T>(&self, text: &str, binds: &[Bind], read: impl Fn(Fields<'_>) -> Attempt<T>) -> Attempt<Vec<T>> {
        let mut rows = Vec::new();
        scan(self.prepare(text, binds, SMALL_FETCH)?, |fields| {
            rows.push(read(fields)?);
            Ok(true)
        })
        .map_err(|fault| fault_of(text, fault))?;
        Ok(rows)
    }

    /// The rows of a query that takes a list, which is asked for in parts that Oracle accepts.
    pub fn rows_for_list<I, T>(
        &self,
        list: &[I],
        query: impl Fn(&[I]) -> Query,
        read: impl Fn(Fields<'_>) -> Attempt<T>,
    ) -> Attempt<Vec<T>> {
        let mut rows = Vec::new();
        for query in list.chunks(sql::LONGEST_LIST).map(query) {
            rows.extend(self.rows(&query.text, &query.binds, &read)?);
        }
        Ok(rows)
    }

    /// The row of a query that always has one.
    pub fn row<T>(&self, text: &str, read: impl Fn(Fields<'_>) -> Attempt<T>) -> Attempt<T> {
        let row = self.rows(text, &[], read)?.into_iter().next();
        row.ok_or_else(|| OracleFault::new(Class::Refused, format!("the session sees no row in `{text}`")))
    }

    fn prepare(&self, text: &str, binds: &[Bind], fetch: u32) -> Attempt<Statement> {
        let mut statement = self.connection.statement(text).fetch_array_size(fetch).lob_locator().build()?;
        for (position, bind) in (1..).zip(binds) {
            let position: usize = position;
            match bind {
                Bind::Number(number) => statement.bind(position, number)?,
                // The driver's own choice for text is NVARCHAR2, which would keep Oracle from using an index.
                Bind::Text(text) => {
                    statement.bind(position, &(text, &OracleType::Varchar2(text.len().max(1) as u32)))?
                }
                Bind::NationalText(text) => statement.bind(position, text)?,
                Bind::Char(text) => statement.bind(position, &(text, &OracleType::Char(text.len().max(1) as u32)))?,
                Bind::NationalChar(text) => {
                    statement.bind(position, &(text, &OracleType::NChar(text.len().max(1) as u32)))?
                }
            }
        }
        Ok(statement)
    }
}

fn fault_of(statement: &str, fault: OracleFault) -> OracleFault {
    let is_flashback = statement.contains(" AS OF SCN ") || statement.contains(" VERSIONS BETWEEN SCN ");
    if is_flashback { fault } else { fault.of_current_read() }
}

fn scan(mut statement: Statement, mut visit: impl FnMut(Fields<'_>) -> Attempt<bool>) -> Attempt<()> {
    // The driver's iterator goes on after an error, so the first one must end the loop.
    for row in statement.query_as::<InBuffer>(&[])? {
        // SAFETY: the row belongs to `statement`, which changes it only in the iterator's next call.
        let row = unsafe { &*row?.0 };
        if !visit(Fields(row.sql_values()))? {
            break;
        }
    }
    Ok(())
}

/// The statement's own row. Asking the driver for a `Row` would clone a handle for each column.
struct InBuffer(*const Row);

impl RowValue for InBuffer {
    fn get(row: &Row) -> oracle::Result<Self> {
        Ok(Self(row))
    }
}

fn load_client(config: &OracleConfig) -> Attempt<()> {
    let mut params = InitParams::new();
    if let Some(folder) = &config.client_dir {
        params.oracle_client_lib_dir(folder)?;
    }
    if let Some(folder) = &config.tns_admin {
        params.oracle_client_config_dir(folder)?;
    }
    params.init()?;
    Ok(())
}

fn password(login: &Login) -> Result<Option<String>> {
    match (&login.user, &login.password, &login.password_file) {
        (None, None, None) => Ok(None),
        (Some(_), Some(password), None) => Ok(Some(password.expose().to_owned())),
        (Some(_), None, Some(file)) => match std::fs::read_to_string(file) {
            Ok(text) => Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned())),
            Err(error) => Err(Error::usage(format!("cannot read `password_file`: {error}")).at(file.display())),
        },
        _ => Err(Error::usage("the Oracle login is incomplete or ambiguous").with_remedy(
            "give `user` with either `password` or `password_file`, or none of the three to log in by a wallet",
        )),
    }
}

/// One row's columns. NULL reads as 0 or as empty, unless a method says otherwise.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [SqlValue<'a>]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn value(self, index: usize) -> Attempt<Option<InnerValue<'a>>> {
        let value = &self.0[index];
        Ok(if value.is_null()? { None } else { Some(value.as_inner_value()?) })
    }

    #[inline]
    pub fn maybe_number<T: TryFrom<i128>>(self, index: usize) -> Attempt<Option<T>> {
        let number = match self.value(index)? {
            None => return Ok(None),
            Some(InnerValue::Int64(number)) => Some(number.into()),
            Some(InnerValue::Number(text)) => text.parse::<i128>().ok(),
            Some(InnerValue::Char(text)) => str::from_utf8(text).ok().and_then(|text| text.parse().ok()),
            Some(_) => None,
        };
        number.and_then(|number| T::try_from(number).ok()).map(Some).ok_or_else(|| unexpected(index, "number"))
    }

    #[inline]
    pub fn number<T: TryFrom<i128> + Default>(self, index: usize) -> Attempt<T> {
        Ok(self.maybe_number(index)?.unwrap_or_default())
    }

    #[inline]
    pub fn scn(self, index: usize) -> Attempt<Scn> {
        self.number(index).map(Scn)
    }

    #[inline]
    pub fn bytes(self, index: usize) -> Attempt<&'a [u8]> {
        match self.value(index)? {
            None => Ok(&[]),
            Some(InnerValue::Char(bytes) | InnerValue::Raw(bytes)) => Ok(bytes),
            Some(_) => Err(unexpected(index, "text")),
        }
    }

    pub fn text(self, index: usize) -> Attempt<&'a str> {
        str::from_utf8(self.bytes(index)?).map_err(|_| unexpected(index, "UTF-8 text"))
    }

    pub fn string(self, index: usize) -> Attempt<String> {
        self.text(index).map(str::to_owned)
    }

    /// A DATE, in seconds since 1970 on the server's wall clock.
    #[inline]
    pub fn wall_clock(self, index: usize) -> Attempt<i64> {
        let civil = match self.value(index)? {
            None => return Ok(0),
            Some(InnerValue::Timestamp(time)) => Civil {
                year: time.year.into(),
                month: time.month,
                day: time.day,
                hour: time.hour,
                minute: time.minute,
                second: time.second,
            },
            Some(_) => return Err(unexpected(index, "date")),
        };
        Moment::from_civil(civil, 0, 0).map(|moment| moment.seconds).ok_or_else(|| unexpected(index, "date"))
    }
}

#[cold]
pub fn unexpected(index: usize, kind: &str) -> OracleFault {
    OracleFault::new(
        Class::Other,
        format!("column {} of a query's result is not the {kind} that it should be", index + 1),
    )
}

/// Lets one thread cancel the calls that others are blocked in.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<Mutex<Vec<Weak<Connection>>>>);

impl Interrupt {
    pub fn watch(&self, session: &Session) {
        let mut watched = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        watched.retain(|connection| connection.strong_count() > 0);
        watched.push(Arc::downgrade(&session.connection));
    }

    /// Cancels calls until `has_ended`, since a thread can begin one more before it sees that it should stop.
    pub fn fire_until(&self, has_ended: impl Fn() -> bool) {
        while !has_ended() {
            self.fire();
            std::thread::sleep(CANCEL_PAUSE);
        }
    }

    fn fire(&self) {
        for connection in self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
            // A connection that cannot be reached has no call to cancel.
            let _ = connection.break_execution();
        }
    }
}
