//! A condition bound to one table's columns, and its truth for a row.

use std::cmp::Ordering;

use orefine_sdk::{Any, Cell, Column, Decimal, Image, Result, Row, Value, bail};

pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    IsNull(Operand),
    Like(Operand, glob::Pattern),
    Compare { left: Operand, right: Operand, holds: fn(Ordering) -> bool, ignores_padding: bool },
}

#[derive(Clone)]
pub enum Operand {
    Column(Column<Any>, String),
    Literal(Value<'static>),
}

/// SQL's three truths, and a fourth for a cell that redo does not hold.
#[derive(Clone, Copy, PartialEq)]
enum Truth<'a> {
    Known(bool),
    Null,
    /// It depends on the column of this name.
    NotInRedo(&'a str),
}

impl Condition {
    /// It is an error if that depends on a cell that is not in redo: a guess could lose the row, or leak it.
    pub fn is_met(&self, row: &Row<'_>, image: Image) -> Result<bool> {
        match self.truth(row, image) {
            Truth::NotInRedo(name) => {
                bail!("{name} is not in redo, so `where` is unknown; add supplemental logging for it")
            }
            truth => Ok(truth == Truth::Known(true)),
        }
    }

    fn truth<'a>(&'a self, row: &Row<'a>, image: Image) -> Truth<'a> {
        let truth = || match self {
            Self::All(parts) => Ok(combine(parts.iter().map(|part| part.truth(row, image)), false)),
            Self::Any(parts) => Ok(combine(parts.iter().map(|part| part.truth(row, image)), true)),
            Self::Not(inner) => match inner.truth(row, image) {
                Truth::Known(truth) => Ok(Truth::Known(!truth)),
                unknown => Ok(unknown),
            },
            Self::IsNull(operand) => match operand.value(row, image) {
                Ok(_) => Ok(Truth::Known(false)),
                Err(Truth::Null) => Ok(Truth::Known(true)),
                Err(unknown) => Err(unknown),
            },
            Self::Like(operand, pattern) => {
                Ok(Truth::Known(matches!(operand.value(row, image)?, Value::Text(text) if pattern.matches(&text))))
            }
            Self::Compare { left, right, holds, ignores_padding } => {
                let order = compare(&left.value(row, image)?, &right.value(row, image)?, *ignores_padding);
                Ok(Truth::Known(holds(order)))
            }
        };
        truth().unwrap_or_else(|unknown| unknown)
    }
}

impl Operand {
    /// The value or, where there is none, the truth of whatever needed it.
    fn value<'a>(&'a self, row: &Row<'a>, image: Image) -> Result<Value<'a>, Truth<'a>> {
        match self {
            Self::Literal(value) => Ok(value.borrowed()),
            Self::Column(column, name) => match row.cell(image, *column) {
                Cell::Value(value) => Ok(value),
                Cell::Null => Err(Truth::Null),
                Cell::NotInRedo => Err(Truth::NotInRedo(name)),
            },
        }
    }
}

/// AND is settled by one part that is false, and OR by one that is true.
fn combine<'a>(parts: impl Iterator<Item = Truth<'a>>, settled_by: bool) -> Truth<'a> {
    let mut whole = Truth::Known(!settled_by);
    for part in parts {
        match (part, whole) {
            (Truth::Known(truth), _) if truth == settled_by => return part,
            (Truth::NotInRedo(_), _) | (Truth::Null, Truth::Known(_)) => whole = part,
            _ => {}
        }
    }
    whole
}

fn compare(left: &Value<'_>, right: &Value<'_>, ignores_padding: bool) -> Ordering {
    use Value as V;
    match (left, right) {
        (V::Text(left), V::Text(right)) if ignores_padding => {
            left.trim_end_matches(' ').cmp(right.trim_end_matches(' '))
        }
        (V::Text(left), V::Text(right)) => left.cmp(right),
        (V::Number(left), V::Number(right)) => left.cmp(right),
        (V::Int(left), V::Int(right)) => left.cmp(right),
        (V::Int(left), V::Number(right)) => Decimal::from(*left).cmp(right),
        (V::Number(left), V::Int(right)) => left.cmp(&Decimal::from(*right)),
        // As in Oracle, NaN equals itself and lies above every other value.
        (V::Float(left), V::Float(right)) => left.partial_cmp(right).unwrap_or(left.is_nan().cmp(&right.is_nan())),
        (V::Bytes(left), V::Bytes(right)) => left.cmp(right),
        (V::Boolean(left), V::Boolean(right)) => left.cmp(right),
        (V::Time(left), V::Time(right)) => left.since_epoch().cmp(&right.since_epoch()),
        (V::Interval(left), V::Interval(right)) => left.cmp(right),
        _ => unreachable!("the plan has checked that the types compare"),
    }
}
