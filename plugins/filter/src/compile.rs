//! Parses a condition with `sqlparser`, and binds it to a table, so that every mistake shows before any row.

use std::cmp::Ordering;

use orefine_sdk::{ColumnInfo, DataType, Error, Plan, Result, Value, bail};
use sqlparser::ast::{self, BinaryOperator, Expr, InTarget, UnaryOperator};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::condition::{Condition, Operand};

/// The library's Oracle dialect lacks TRUE and FALSE.
pub fn parse(sql: &str) -> Result<Expr> {
    let whole = Parser::new(&GenericDialect {}).try_with_sql(sql).and_then(|mut parser| {
        let expression = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expression)
    });
    whole.map_err(|error| Error::new(error).context("`where`"))
}

pub fn condition(expression: &Expr, table: &mut Plan) -> Result<Condition> {
    let not_if = |is_negated, inner| if is_negated { Condition::Not(Box::new(inner)) } else { inner };
    Ok(match expression {
        Expr::Nested(inner) => condition(inner, table)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => not_if(true, condition(expr, table)?),
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::And => Condition::All(vec![condition(left, table)?, condition(right, table)?]),
            BinaryOperator::Or => Condition::Any(vec![condition(left, table)?, condition(right, table)?]),
            BinaryOperator::Eq => comparison(left, Ordering::is_eq, right, table)?,
            BinaryOperator::NotEq => comparison(left, Ordering::is_ne, right, table)?,
            BinaryOperator::Lt => comparison(left, Ordering::is_lt, right, table)?,
            BinaryOperator::LtEq => comparison(left, Ordering::is_le, right, table)?,
            BinaryOperator::Gt => comparison(left, Ordering::is_gt, right, table)?,
            BinaryOperator::GtEq => comparison(left, Ordering::is_ge, right, table)?,
            _ => return Err(unsupported(expression)),
        },
        Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
            let column = column(inner, table)?.ok_or_else(|| unsupported(expression))?;
            not_if(matches!(expression, Expr::IsNotNull(_)), Condition::IsNull(read(&column, table)?))
        }
        Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
            let parts = list.iter().map(|item| comparison(expr, Ordering::is_eq, item, table));
            not_if(*negated, Condition::Any(parts.collect::<Result<_>>()?))
        }
        Expr::Between { expr, negated, low, high } => {
            let ends =
                [comparison(expr, Ordering::is_ge, low, table)?, comparison(expr, Ordering::is_le, high, table)?];
            not_if(*negated, Condition::All(ends.into()))
        }
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            not_if(*negated, like(expr, pattern, escape_char.as_deref(), table)?)
        }
        _ => match column(expression, table)? {
            Some(flag) if flag.data_type == DataType::Boolean => {
                let (left, right) = (read(&flag, table)?, Operand::Literal(Value::Boolean(true)));
                Condition::Compare { left, right, holds: Ordering::is_eq, ignores_padding: false }
            }
            _ => return Err(unsupported(expression)),
        },
    })
}

fn unsupported(expression: &Expr) -> Error {
    Error::new(format_args!(
        "`{expression}` is not supported; compare columns and literals with =, <>, <, <=, >, >=, IN, BETWEEN, LIKE \
         or IS NULL, and join those with AND, OR and NOT"
    ))
}

/// A literal takes the type of the column that it is compared with.
fn comparison(left: &Expr, holds: fn(Ordering) -> bool, right: &Expr, table: &mut Plan) -> Result<Condition> {
    let sides = [(left, column(left, table)?), (right, column(right, table)?)];
    let columns: Vec<_> = sides.iter().filter_map(|(_, column)| column.as_ref()).collect();
    let Some(first) = columns.first() else {
        literal(left).and_then(|_| literal(right))?;
        bail!("neither `{left}` nor `{right}` is a column");
    };
    let data_type = compared_as(first)?;
    let is_float = |data_type: &DataType| matches!(data_type, DataType::BinaryFloat | DataType::BinaryDouble);
    if let Some(&second) = columns.get(1)
        && compared_as(second)? != data_type
        && !(is_float(&data_type) && is_float(&second.data_type))
    {
        bail!(
            "{} is {} and {} is {}, which do not compare",
            first.name,
            first.data_type,
            second.name,
            second.data_type
        );
    }
    // As in Oracle, padding counts only where one side is of varying length.
    let ignores_padding = columns.iter().all(|column| column.declared_type.trim_start_matches('N').starts_with("CHAR"));
    let mut operand = |(expression, column): &(&Expr, Option<ColumnInfo>)| match column {
        Some(column) => read(column, table),
        None => match Value::parse(&literal(expression)?, &data_type) {
            Ok(value) => Ok(Operand::Literal(value.into_owned())),
            Err(error) => Err(error.context(format_args!("{expression}, compared with {}", first.name))),
        },
    };
    Ok(Condition::Compare { left: operand(&sides[0])?, right: operand(&sides[1])?, holds, ignores_padding })
}

/// The widest type that compares with the column's.
fn compared_as(column: &ColumnInfo) -> Result<DataType> {
    use DataType as T;
    Ok(match &column.data_type {
        T::Number { .. } | T::Int32 | T::Int64 | T::IntervalYearMonth => T::NUMBER,
        T::Date | T::Timestamp(_) | T::TimestampTz(_) | T::TimestampLtz(_) => T::TimestampTz(9),
        T::IntervalDaySecond(_) => T::IntervalDaySecond(9),
        same @ (T::Text | T::Raw | T::Boolean | T::BinaryFloat | T::BinaryDouble) => same.clone(),
        other => bail!("{} is {other}, which can only be tested with IS NULL", column.name),
    })
}

fn like(text: &Expr, pattern: &Expr, escape: Option<&Expr>, table: &mut Plan) -> Result<Condition> {
    let Some(column) = column(text, table)?.filter(|column| column.data_type == DataType::Text) else {
        bail!("LIKE needs a text column on its left, and `{text}` is none");
    };
    let escape = escape.map(|escape| Ok::<_, Error>(literal(escape)?.parse::<char>()?)).transpose()?;
    let (pattern, mut glob) = (literal(pattern)?, String::new());
    let exactly = |character: char| glob::Pattern::escape(&character.to_string());
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => {
                glob += &exactly(characters.next().ok_or("a LIKE pattern ends with its escape")?)
            }
            '%' if glob.ends_with('*') => {}
            '%' => glob.push('*'),
            '_' => glob.push('?'),
            _ => glob += &exactly(character),
        }
    }
    Ok(Condition::Like(read(&column, table)?, glob::Pattern::new(&glob)?))
}

/// The column that the expression names, if it is a name.
fn column(expression: &Expr, table: &Plan) -> Result<Option<ColumnInfo>> {
    let parts = match expression {
        Expr::Nested(inner) => return column(inner, table),
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(parts) => parts,
        _ => return Ok(None),
    };
    table.find(&parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")).map(Some)
}

fn read(column: &ColumnInfo, table: &mut Plan) -> Result<Operand> {
    Ok(Operand::Column(table.read(column)?, column.name.clone()))
}

fn literal(expression: &Expr) -> Result<String> {
    let value = match expression {
        Expr::Nested(inner) => return literal(inner),
        Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
            return Ok(format!("{op}{}", literal(expr)?));
        }
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) => &typed.value.value,
        _ => return Err(unsupported(expression)),
    };
    match value {
        ast::Value::Number(digits, _) => Ok(digits.clone()),
        ast::Value::Boolean(truth) => Ok(truth.to_string()),
        other => match other.clone().into_string().filter(|text| !text.is_empty()) {
            Some(text) => Ok(text),
            None => bail!("nothing compares with {expression}; to test for NULL, write IS NULL"),
        },
    }
}
