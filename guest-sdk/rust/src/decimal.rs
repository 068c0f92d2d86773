//! Exact decimal numbers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The most digits that the host takes on either side of the point. Every Oracle number fits.
const MOST_PLACES: i64 = 200;

/// An exact decimal, as NUMBER and FLOAT columns hold.
///
/// It is text in one canonical form (`0`, `-0.5`, `1200`), so reading one from a row costs nothing.
/// Decimals compare by value. For arithmetic, go through [`to_scaled`](Self::to_scaled) and
/// [`from_scaled`](Self::from_scaled), or hand [`as_str`](Self::as_str) to a decimal crate.
///
/// ```
/// use orefine_sdk::Decimal;
///
/// let price: Decimal = "19.90".parse()?;
/// let cents = price.to_scaled(2).ok_or("the price has a fraction of a cent")?;
/// assert_eq!(Decimal::from_scaled(cents * 3, 2).as_str(), "59.7");
/// assert!(price < Decimal::from(100));
/// # Ok::<(), orefine_sdk::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Decimal<'a>(Cow<'a, str>);

impl<'a> Decimal<'a> {
    pub(crate) fn from_canonical(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }

    /// `units × 10^-scale`.
    pub fn from_scaled(units: i128, scale: i8) -> Self {
        let digits = units.unsigned_abs().to_string();
        Self::from_digits(units < 0, &digits, digits.len() as i64 - i64::from(scale))
            .expect("39 digits moved by at most 128 places are within range")
    }

    /// `0.digits × 10^point`, if that is within range.
    fn from_digits(is_negative: bool, digits: &str, point: i64) -> Option<Self> {
        let from_first = digits.trim_start_matches('0');
        let point = point - (digits.len() - from_first.len()) as i64;
        let digits = from_first.trim_end_matches('0');
        if digits.is_empty() {
            return Some(Self::from_canonical("0"));
        }
        let places = digits.len() as i64 - point;
        if point > MOST_PLACES || places > MOST_PLACES {
            return None;
        }
        let sign = if is_negative { "-" } else { "" };
        let zeros = |count: i64| "0".repeat(count as usize);
        Some(Self(Cow::Owned(if point <= 0 {
            [sign, "0.", &zeros(-point), digits].concat()
        } else if places <= 0 {
            [sign, digits, &zeros(-places)].concat()
        } else {
            let (whole, fraction) = digits.split_at(point as usize);
            [sign, whole, ".", fraction].concat()
        })))
    }

    /// The canonical form: no exponent, no `+`, and no zero that could be left out but one before the point.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The number in units of `10^-scale`. `None` if that is not whole or does not fit: it never rounds.
    pub fn to_scaled(&self, scale: u8) -> Option<i128> {
        let (is_negative, whole, fraction) = self.parts();
        let padding = usize::from(scale).checked_sub(fraction.len())?;
        let sign = if is_negative { -1 } else { 1 };
        let mut digits = whole.bytes().chain(fraction.bytes()).chain(std::iter::repeat_n(b'0', padding));
        digits.try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0')))
    }

    /// `None` if the number is not whole or does not fit.
    pub fn to_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// The nearest float, which may not be the same number.
    pub fn to_f64(&self) -> f64 {
        self.0.parse().expect("a canonical decimal is a float literal")
    }

    /// A copy that outlives the row that it was read from.
    pub fn into_owned(self) -> Decimal<'static> {
        Decimal(Cow::Owned(self.0.into_owned()))
    }

    /// Whether a `NUMBER(precision, scale)` holds it without rounding.
    pub(crate) fn fits(&self, precision: Option<u8>, scale: Option<i16>) -> bool {
        if (precision, scale) == (None, None) || self.as_str() == "0" {
            return true;
        }
        let (_, whole, fraction) = self.parts();
        let digits = [whole, fraction].concat();
        // The number is below 10^size, and a multiple of 10^-places.
        let size = digits.trim_start_matches('0').len() as i64 - fraction.len() as i64;
        let places = digits.trim_end_matches('0').len() as i64 - whole.len() as i64;
        let scale = i64::from(scale.unwrap_or(0));
        places <= scale && size + scale <= i64::from(precision.unwrap_or(38))
    }

    /// The sign, and the digits before and after the point.
    fn parts(&self) -> (bool, &str, &str) {
        let unsigned = self.0.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        (unsigned.len() < self.0.len(), whole, fraction)
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Self::from_digits(text.starts_with('-'), &digits, whole.len() as i64 + i64::from(exponent))
    }
}

/// Reads any decimal notation, such as `-.50` or `1.0E+25`.
impl FromStr for Decimal<'_> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| Error::new("the text is not a decimal number of at most 200 places"))
    }
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let (is_negative, whole, fraction) = self.parts();
        let (other_is_negative, other_whole, other_fraction) = other.parts();
        let by_size = (whole.len(), whole, fraction).cmp(&(other_whole.len(), other_whole, other_fraction));
        other_is_negative.cmp(&is_negative).then(if is_negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Decimal<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for Decimal<'_> {
            fn from(integer: $integer) -> Self {
                Self(Cow::Owned(integer.to_string()))
            }
        }
    )*};
}

from_integers!(i32 i64 i128 u32 u64 u128 usize);

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal<'static> {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_has_one_form() {
        let spellings =
            [("-.250", "-0.25"), ("+010", "10"), ("-0.00", "0"), ("4.5e3", "4500"), ("45E-4", "0.0045"), ("8.", "8")];
        for (text, canonical) in spellings {
            assert_eq!(decimal(text).as_str(), canonical, "{text}");
        }
        for text in ["", "-", ".", "2,5", "2e", "1.2.3", "+-1", "1e201", "1e-201", "1e2147483647", "inf", " 1"] {
            assert!(text.parse::<Decimal>().is_err(), "{text}");
        }
    }

    #[test]
    fn order_is_by_value() {
        let rising = ["-1e30", "-10", "-9.5", "-9", "-0.001", "0", "0.09", "0.1", "0.11", "9", "10", "1e30"];
        for (left_rank, left) in rising.iter().enumerate() {
            for (right_rank, right) in rising.iter().enumerate() {
                assert_eq!(decimal(left).cmp(&decimal(right)), left_rank.cmp(&right_rank), "{left} and {right}");
            }
        }
    }

    #[test]
    fn fitting_counts_digits_as_oracle_does() {
        for (precision, scale, fitting, too_large, too_fine) in
            [(5, 2, "-999.99", "1000", "0.001"), (2, 4, "0.0099", "0.01", "0.00001"), (2, -2, "9900", "10000", "150")]
        {
            let fits = |text| decimal(text).fits(Some(precision), Some(scale));
            assert_eq!(
                [fitting, "0", too_large, too_fine].map(fits),
                [true, true, false, false],
                "{precision},{scale}"
            );
        }
    }

    #[test]
    fn scaling_is_exact_or_refused() {
        assert_eq!(decimal("-0.5").to_scaled(3), Some(-500));
        assert_eq!(decimal("0.125").to_scaled(2), None);
        assert_eq!(decimal("1e39").to_scaled(0), None);
        assert_eq!(Decimal::from_scaled(i128::MIN, 20).to_scaled(20), Some(i128::MIN));
        assert_eq!(Decimal::from_scaled(7, -2).as_str(), "700");
        assert_eq!(Decimal::from_scaled(i128::MAX, i8::MIN).as_str().len(), 39 + 128);
        assert_eq!(decimal("2.5").to_i64(), None);
    }
}
