//! `truncate`: a time cut to a unit, text cut to a length, a number rounded towards zero to a step.

use std::borrow::Cow;
use std::io::Read;

use num_bigint::BigInt;
use orefine_sdk::jiff::civil::date;
use orefine_sdk::{DataType, Decimal, Moment, Result, Value, bail};

const WANTED: &str =
    "`to` must be \"year\", \"month\" or \"day\" for a time, a length for text, or a step for a number";

pub enum Cut {
    Year,
    Month,
    Day,
    /// A length that is for text alone, so that a number which the rule also matches is refused instead of rounded.
    Characters(usize),
    /// A length or a step, above zero.
    Figure(Decimal<'static>),
}

impl Cut {
    pub fn new(to: Option<&serde_json::Value>) -> Result<Self> {
        let to = to.ok_or(WANTED)?;
        Ok(match to.as_str().map_or_else(|| to.to_string(), str::to_owned).as_str() {
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            figure => match figure.strip_suffix(" characters") {
                Some(length) => Self::Characters(length.parse().ok().filter(|&length| length > 0).ok_or(WANTED)?),
                None => Self::Figure(figure.parse().ok().filter(|figure| *figure > Decimal::from(0)).ok_or(WANTED)?),
            },
        })
    }

    /// Refuses a column that the cut does not fit.
    pub fn check(&self, data_type: &DataType) -> Result<()> {
        use DataType as T;
        let fits = match (self, data_type) {
            (Self::Characters(_), T::Text | T::Clob) => true,
            (Self::Characters(_), _) => bail!("only text can be cut to characters; give this column an earlier rule"),
            (Self::Figure(_), T::Text | T::Clob) => self.length().is_ok(),
            (Self::Figure(step), T::Number { scale, .. }) => {
                scale.is_none_or(|scale| places(step) as i16 <= scale.max(0))
            }
            (Self::Figure(step), T::Int32 | T::Int64) => places(step) == 0,
            (Self::Figure(_), _) => matches!(data_type, T::BinaryFloat | T::BinaryDouble),
            _ => matches!(data_type, T::Date | T::Timestamp(_) | T::TimestampTz(_) | T::TimestampLtz(_)),
        };
        if !fits {
            bail!("{WANTED} that the column can hold");
        }
        Ok(())
    }

    pub fn value(&self, value: &Value<'_>) -> Result<Value<'static>> {
        Ok(match value {
            &Value::Time(moment) => Value::Time(self.time(moment)),
            Value::Number(number) => Value::Number(self.number(number)?),
            &Value::Int(int) => Value::Int(self.number(&int.into())?.to_i64().ok_or(WANTED)?),
            &Value::Float(float) => {
                let Self::Figure(step) = self else { bail!("{WANTED}") };
                Value::Float((float / step.to_f64()).trunc() * step.to_f64())
            }
            Value::Lob(lob) => {
                let mut start = Vec::new();
                lob.reader().take(self.length()? as u64 * 4).read_to_end(&mut start)?;
                Value::Text(self.text(&String::from_utf8_lossy(&start))?.into_owned().into())
            }
            text => Value::Text(self.text(&text.to_text()?)?.into_owned().into()),
        })
    }

    /// In a document, a time is text too. It becomes a bare date.
    pub fn text<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        if !matches!(self, Self::Figure(_) | Self::Characters(_)) {
            return Ok(self.time(text.trim().parse()?).wall_clock().date().to_string().into());
        }
        Ok(text[..text.char_indices().nth(self.length()?).map_or(text.len(), |(end, _)| end)].into())
    }

    pub fn number(&self, number: &Decimal<'_>) -> Result<Decimal<'static>> {
        let Self::Figure(step) = self else { bail!("a number can only be cut to a step") };
        let scale = places(number).max(places(step));
        let units =
            |it: &Decimal<'_>| (it.as_str().replace('.', "") + &"0".repeat(scale - places(it))).parse::<BigInt>();
        let (number, step) = (units(number)?, units(step)?);
        format!("{}e-{scale}", number / &step * &step).parse()
    }

    /// The offset goes too, as it would tell the season or the place.
    fn time(&self, moment: Moment) -> Moment {
        let clock = moment.wall_clock();
        Moment::from(match self {
            Self::Year => date(clock.year(), 1, 1),
            Self::Month => date(clock.year(), clock.month(), 1),
            _ => clock.date(),
        })
    }

    fn length(&self) -> Result<usize> {
        match self {
            Self::Characters(length) => Ok(*length),
            Self::Figure(figure) => {
                Ok(figure.to_i64().and_then(|length| usize::try_from(length).ok()).ok_or(WANTED)?)
            }
            _ => bail!("{WANTED}"),
        }
    }
}

/// How many digits follow the point.
fn places(number: &Decimal<'_>) -> usize {
    number.as_str().split_once('.').map_or(0, |(_, fraction)| fraction.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_go_towards_zero_exactly_and_text_is_cut_between_characters() {
        let cut = |to| Cut::new(Some(&to)).unwrap();
        let huge = "9".repeat(38);
        for (to, number, expected) in [
            (json!(100), "1299.5", "1200"),
            (json!(100), "-99", "0"),
            (json!(0.1), "-0.39", "-0.3"),
            (json!("0.25"), "7", "7"),
            (json!(10), &*huge, &*format!("{}0", &huge[1..])),
        ] {
            assert_eq!(cut(to).number(&number.parse().unwrap()).unwrap().as_str(), expected);
        }
        assert_eq!(cut(json!(2)).text("Ødegård").unwrap(), "Ød");
        assert_eq!(cut(json!("month")).text("1984-07-21T00:30:00+02:00").unwrap(), "1984-07-01");
        assert!([json!(0), json!(-5), json!("week")].iter().all(|to| Cut::new(Some(to)).is_err()));
    }
}
