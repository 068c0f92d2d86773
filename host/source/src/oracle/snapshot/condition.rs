//! The `where` of a snapshot. It is parsed here and written anew with binds, so its text never reaches Oracle.

use orefine_model::{Column, DataType, Table, number};

use crate::oracle::sql::typed_value;
use crate::oracle::time_text::{parse_days, parse_months, parse_time, time_text};
use crate::oracle::values::time_detail;

const LONGEST: usize = 16_000;
const DEEPEST: usize = 32;
const OPERATORS: [&str; 7] = ["<=", ">=", "<>", "!=", "=", "<", ">"];

/// It has no `Debug`, since it holds values.
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    IsNull(Column),
    /// The value is the text that binds it.
    Compare(Column, &'static str, String),
}

/// What is wrong, in words that quote no value.
type ConditionResult<T> = Result<T, String>;

impl Condition {
    pub fn parse(text: &str, table: &Table) -> ConditionResult<Self> {
        Self::parse_for(text, Some(table))
    }

    /// Checks all that can be without knowing the table.
    pub fn check(text: &str) -> ConditionResult<()> {
        Self::parse_for(text, None).map(drop)
    }

    /// The columns that it tests.
    pub fn columns(&self) -> Vec<&Column> {
        match self {
            Self::All(terms) | Self::Any(terms) => terms.iter().flat_map(Self::columns).collect(),
            Self::Not(term) => term.columns(),
            Self::IsNull(column) | Self::Compare(column, ..) => vec![column],
        }
    }

    fn parse_for(text: &str, table: Option<&Table>) -> ConditionResult<Self> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        let mut parser = Parser { text, rest: text.trim_start(), table };
        let condition = parser.any(0)?;
        if parser.rest.is_empty() { Ok(condition) } else { Err(parser.expected("AND, OR or the end")) }
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    table: Option<&'a Table>,
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> ConditionResult<Condition> {
        let all = |parser: &mut Self| parser.list("AND", |parser| parser.term(depth)).map(Condition::All);
        self.list("OR", all).map(Condition::Any)
    }

    fn list(
        &mut self,
        separator: &str,
        item: impl Fn(&mut Self) -> ConditionResult<Condition>,
    ) -> ConditionResult<Vec<Condition>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn term(&mut self, depth: usize) -> ConditionResult<Condition> {
        if depth > DEEPEST {
            return Err("it is nested too deeply".into());
        }
        if self.eat("NOT") {
            return self.term(depth + 1).map(not);
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            return self.expect(")").map(|()| inner);
        }
        let column = self.column()?;
        if let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator)) {
            return self.compare(&column, operator);
        }
        let is_null_test = self.eat("IS");
        let is_negated = self.eat("NOT");
        let test =
            if is_null_test { self.expect("NULL").map(|()| Condition::IsNull(column)) } else { self.test(&column) }?;
        Ok(if is_negated { not(test) } else { test })
    }

    fn test(&mut self, column: &Column) -> ConditionResult<Condition> {
        if self.eat("BETWEEN") {
            let low = self.compare(column, ">=")?;
            self.expect("AND")?;
            Ok(Condition::All(vec![low, self.compare(column, "<=")?]))
        } else if self.eat("IN") {
            self.expect("(")?;
            let values = self.list(",", |parser| parser.compare(column, "="))?;
            self.expect(")").map(|()| Condition::Any(values))
        } else if matches!(column.data_type, DataType::Text { .. }) && self.eat("LIKE") {
            self.compare(column, "LIKE")
        } else {
            Err(self.expected("a comparison, IS, IN, BETWEEN, or LIKE on text"))
        }
    }

    fn column(&mut self) -> ConditionResult<Column> {
        let name = match self.quoted('"') {
            Some(name) => name,
            None if self.rest.starts_with(char::is_alphabetic) => self.take(is_of_word).to_uppercase(),
            None => return Err(self.expected("a column")),
        };
        let Some(table) = self.table else { return Ok(Column::new(0, name, DataType::TEXT)) };
        let index = table.column_named(&name).ok_or_else(|| format!("{} has no column {name}", table.name))?;
        Ok(table.columns[index].clone())
    }

    fn compare(&mut self, column: &Column, operator: &'static str) -> ConditionResult<Condition> {
        let _ = self.eat("DATE") || self.eat("TIMESTAMP");
        let wanted = self.expected(&format!("a value for {}", column.name));
        let literal =
            self.quoted('\'').or_else(|| number::to_plain(self.take(|next| "+-.eE0123456789".contains(next))));
        let data_type = &column.data_type;
        let value = literal.and_then(|literal| match (data_type, time_detail(data_type)) {
            (_, Some(detail)) => time_text(parse_time(&literal)?, detail),
            (DataType::Number { .. } | DataType::Float { .. }, _) => number::to_plain(&literal),
            (DataType::BinaryFloat | DataType::BinaryDouble, _) => number::to_plain(&literal),
            (DataType::Raw { .. }, _) => const_hex::decode(&literal).ok().map(const_hex::encode),
            (DataType::IntervalYearMonth, _) => parse_months(&literal).map(|_| literal),
            (DataType::IntervalDaySecond { .. }, _) => parse_days(&literal).map(|_| literal),
            _ => typed_value(data_type).map(|_| literal),
        });
        Ok(Condition::Compare(column.clone(), operator, value.ok_or(wanted)?))
    }

    /// Text between two `quote`s, in which a doubled one stands for itself.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let (mut rest, mut content) = (self.rest.strip_prefix(quote)?, String::new());
        loop {
            let (piece, after) = rest.split_once(quote)?;
            content.push_str(piece);
            let Some(more) = after.strip_prefix(quote) else {
                self.rest = after.trim_start();
                return Some(content);
            };
            content.push(quote);
            rest = more;
        }
    }

    fn take(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !fits(next)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        let Some((start, rest)) = self.rest.split_at_checked(token.len()) else { return false };
        let is_there =
            start.eq_ignore_ascii_case(token) && !(token.ends_with(is_of_word) && rest.starts_with(is_of_word));
        if is_there {
            self.rest = rest.trim_start();
        }
        is_there
    }

    fn expect(&mut self, token: &str) -> ConditionResult<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn expected(&self, wanted: &str) -> String {
        format!("expected {wanted} at character {}", self.text[..self.text.len() - self.rest.len()].chars().count() + 1)
    }
}

fn is_of_word(character: char) -> bool {
    character.is_alphanumeric() || "_$#".contains(character)
}

fn not(inner: Condition) -> Condition {
    Condition::Not(Box::new(inner))
}
