//! What rules do to one column. It keeps its type wherever the method allows, and each value fits that type.

use std::io::Read;
use std::rc::Rc;

use masking::REDACTED;
use orefine_sdk::jiff::{SignedDuration, Timestamp};
use orefine_sdk::{Any, Batch, Column, ColumnInfo, DataType, Lob, LobWriter, Plan, Result, Value, bail};

use crate::document::Document;
use crate::method::{Method, normalized};
use crate::rules::Rule;
use crate::token::LEAST_DIGITS;

/// With this many bits, two keys are not expected to get one hash.
const KEY_BITS: usize = 128;

/// `None` is NULL.
type Change = Box<dyn Fn(&Value<'_>) -> Result<Option<Value<'static>>>>;

pub struct Rewrite {
    name: String,
    old: Column<Any>,
    new: Column<Any>,
    change: Change,
    /// What stands for a value that cannot be changed, if that is not to fail.
    fallback: Option<Value<'static>>,
}

impl Rewrite {
    /// `None` for a column that stays as it is.
    pub fn plan(column: &ColumnInfo, ruling: &[&Rule], table: &mut Plan) -> Result<Option<Self>> {
        let (rule, length) = (ruling[0], declared_length(column));
        let is_whole = rule.paths.is_empty();
        let (data_type, change) = match &*rule.method {
            Method::Clear if is_whole => return Ok(None),
            // Scrub XML as a document and not as text, so that tags stay intact and `&#64;` cannot hide an address.
            Method::Scrub(_) if column.data_type == DataType::Xml => in_document(column, ruling)?,
            _ if is_whole => on_column(column, rule.method.clone())?,
            _ => in_document(column, ruling)?,
        };
        let redacts_otherwise = ruling.iter().any(|rule| rule.redacts_otherwise);
        let fallback = redacts_otherwise.then(|| redacted(&data_type, length, None)).transpose()?;
        let hash_bits = length.map_or(256, |length| length * if data_type == DataType::Raw { 8 } else { 4 });
        let keeps_distinct = match &*rule.method {
            Method::Hash(_, steps) => is_whole && steps.is_empty() && hash_bits >= KEY_BITS,
            Method::Token(_, steps) => is_whole && steps.is_empty() && !redacts_otherwise,
            _ => false,
        };
        let is_null = is_whole && matches!(*rule.method, Method::Null);
        let new = table.replace(column, data_type, column.nullable || is_null)?;
        if keeps_distinct {
            table.keeps_distinct(new);
        } else if column.is_key {
            bail!(
                "it is in the key, and different rows would get one key; use `token`, or `hash` where 32 digits fit, \
                 with neither `normalize` nor `otherwise`"
            );
        }
        Ok(Some(Self { name: column.name.clone(), old: table.read(column)?, new, change, fallback }))
    }

    pub fn apply(&self, batch: &mut Batch<'_>) -> Result<()> {
        // An update's two images mostly have the same value.
        let mut last: Option<(Value<'_>, Option<Value<'static>>)> = None;
        batch.try_derive(self.old, self.new, |value| {
            if let Some((_, changed)) = last.as_ref().filter(|(seen, _)| *seen == value) {
                return Ok(changed.clone());
            }
            let changed = (self.change)(&value).or_else(|error| match &self.fallback {
                Some(fallback) => Ok(Some(fallback.clone())),
                None => Err(error.context(format_args!("column {}", self.name))),
            })?;
            last = Some((value, changed.clone()));
            Ok(changed)
        })
    }
}

fn on_column(column: &ColumnInfo, method: Rc<Method>) -> Result<(DataType, Change)> {
    use DataType as T;
    let length = declared_length(column);
    // No cell of an unsupported type is ever a value, and a plugin cannot declare one.
    let own = if let T::Other(_) = column.data_type { T::Text } else { column.data_type.clone() };
    let data_type = match (&*method, &own) {
        (Method::Null, _) => return Ok((own, Box::new(|_| Ok(None)))),
        (Method::Redact(replacement), _) => {
            let value = redacted(&own, length, replacement.as_deref())?;
            return Ok((own, Box::new(move |_| Ok(Some(value.clone())))));
        }
        (Method::Hash(..), T::Raw | T::Blob | T::Clob) | (Method::Scrub(_), T::Text | T::Clob) => own,
        (Method::Hash(..), _) => T::Text,
        (Method::Partial(_), _) if !own.is_lob() => T::Text,
        (Method::Token(..), _) => check_token(&own, length).map(|()| own)?,
        (Method::Truncate(cut), _) => cut.check(&own).map(|()| own)?,
        _ => {
            bail!("the method does not work on {}; `redact`, `null` and `hash` work on any type", column.declared_type)
        }
    };
    let written = data_type.clone();
    Ok((data_type, Box::new(move |value| changed(&method, value, &written, length).map(Some))))
}

/// `data_type` is the one that is written.
fn changed(method: &Method, value: &Value<'_>, data_type: &DataType, length: Option<usize>) -> Result<Value<'static>> {
    let text = |text: &str| Ok::<_, orefine_sdk::Error>(Value::Text(method.of_text(text)?.into_owned().into()));
    Ok(match (method, value) {
        (Method::Hash(hasher, steps), _) => {
            let hash = match value {
                Value::Text(text) => hasher.hash(&Value::Text(normalized(text, steps)))?,
                Value::Lob(lob) if !steps.is_empty() => {
                    hasher.hash(&Value::Text(normalized(&lob.to_text()?, steps)))?
                }
                _ => hasher.hash(value)?,
            };
            if let DataType::Raw | DataType::Blob = data_type {
                return Ok(Value::Bytes(hash[..length.unwrap_or(usize::MAX).min(hash.len())].to_vec().into()));
            }
            let mut digits = const_hex::encode(hash);
            digits.truncate(length.unwrap_or(usize::MAX));
            Value::Text(digits.into())
        }
        (Method::Token(tokenizer, _), Value::Number(number)) => Value::Number(tokenizer.number(number)?),
        (Method::Token(tokenizer, _), Value::Bytes(bytes)) => Value::Bytes(tokenizer.bytes(bytes)?.into()),
        (Method::Token(tokenizer, _), &Value::Int(int)) => Value::Int(tokenizer.integer(int, data_type)?),
        (Method::Truncate(cut), _) => cut.value(value)?,
        (Method::Scrub(scrubber), Value::Lob(lob)) => {
            let mut output = LobWriter::new();
            scrubber.stream(lob.reader(), &mut output)?;
            Value::Lob(output.finish())
        }
        _ => text(&value.to_text()?)?,
    })
}

fn in_document(column: &ColumnInfo, ruling: &[&Rule]) -> Result<(DataType, Change)> {
    if !column.data_type.is_text() && !matches!(column.data_type, DataType::Blob | DataType::Raw) {
        bail!("`paths` needs a document, and the column is {}", column.declared_type);
    }
    let (document, length) = (Document::new(ruling), declared_length(column).unwrap_or(usize::MAX));
    let change = move |value: &Value<'_>| {
        let (content, is_text) = match value {
            Value::Lob(lob) => return Ok(Some(Value::Lob(document.rewrite(lob)?))),
            Value::Bytes(bytes) => (Lob::from_bytes(bytes), false),
            text => (Lob::from_bytes(text.to_text()?.as_bytes()), true),
        };
        let mut bytes = Vec::new();
        document.rewrite(&content)?.reader().read_to_end(&mut bytes)?;
        // The declared length may count characters, and a document that has not grown fits in any case.
        let size = if is_text { String::from_utf8_lossy(&bytes).chars().count() } else { bytes.len() };
        if size > length && bytes.len() as u64 > content.size() {
            bail!("the masked document is longer than the column");
        }
        Ok(Some(if is_text { Value::Text(String::from_utf8(bytes)?.into()) } else { Value::Bytes(bytes.into()) }))
    };
    let with_way_on = move |value: &Value<'_>| {
        change(value).map_err(|error: orefine_sdk::Error| error.context("without `otherwise = \"redact\"`"))
    };
    Ok((column.data_type.clone(), Box::new(with_way_on)))
}

/// Refuses a column that has too few values for FF1 to hide them.
fn check_token(data_type: &DataType, length: Option<usize>) -> Result<()> {
    let has_room = match *data_type {
        DataType::Number { precision, scale } => {
            let scale = scale.unwrap_or(0);
            scale >= 0 && i16::from(precision.unwrap_or(38)) - scale >= LEAST_DIGITS as i16
        }
        // Five letters are the shortest text in ASCII that has a million forms.
        DataType::Text => length.is_none_or(|length| length >= 5),
        DataType::Raw => length.is_none_or(|length| length >= 3),
        DataType::Int32 | DataType::Int64 => true,
        _ => bail!("`token` works on numbers, text and RAW; for a time, use `truncate`"),
    };
    if !has_room {
        bail!(
            "the column is too narrow for `token`, which is safe only among a million values: a number needs \
             {LEAST_DIGITS} digits before its point; use `hash`, `redact` or `clear`"
        );
    }
    Ok(())
}

/// The one value that stands for all of a column's.
fn redacted(data_type: &DataType, length: Option<usize>, replacement: Option<&str>) -> Result<Value<'static>> {
    use DataType as T;
    let length = length.unwrap_or(usize::MAX);
    let stars = &REDACTED[..length.min(REDACTED.len())];
    Ok(match (replacement, data_type) {
        (Some(text), T::Text) if text.chars().count() > length => bail!("`replacement` is longer than the column"),
        (Some(text), _) => Value::parse(text, data_type).map_err(|error| error.context("`replacement`"))?.into_owned(),
        (None, T::Xml) => Value::Text("<redacted/>".into()),
        (None, T::Raw | T::Blob) => Value::Bytes(stars.as_bytes().into()),
        (None, T::Date | T::Timestamp(_) | T::TimestampTz(_) | T::TimestampLtz(_)) => {
            Value::Time(Timestamp::UNIX_EPOCH.into())
        }
        (None, T::IntervalDaySecond(_)) => Value::Interval(SignedDuration::ZERO),
        (None, T::Text | T::Clob) => Value::Text(stars.into()),
        (None, _) => Value::parse("0", data_type)?,
    })
}

/// The 40 of `VARCHAR2(40)` or `RAW(40)`.
fn declared_length(column: &ColumnInfo) -> Option<usize> {
    let figure = column.declared_type.split_once('(')?.1.strip_suffix(')')?;
    figure.parse().ok().filter(|_| matches!(column.data_type, DataType::Text | DataType::Raw))
}
