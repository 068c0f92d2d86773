//! Plain decimal text as the two's-complement integers that Avro's decimals hold.

use num_bigint::{BigInt, Sign};

use super::binary::{AvroWrite, push_first};

/// An `i128` holds any number of this many digits.
const SMALL_DIGITS: usize = 38;

static POWERS_OF_TEN: [u128; SMALL_DIGITS + 1] = {
    let (mut powers, mut exponent) = ([1; SMALL_DIGITS + 1], 1);
    while exponent <= SMALL_DIGITS {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A number in the form of [`orefine_model::number`], taken apart.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    is_negative: bool,
    /// Empty for a number below one.
    whole: &'a [u8],
    fraction: &'a [u8],
}

/// A decimal times ten to the power of its scale.
#[derive(Debug, PartialEq)]
pub enum Unscaled {
    Small(i128),
    Large(BigInt),
}

impl<'a> Plain<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let point = unsigned.iter().position(|&byte| byte == b'.').unwrap_or(unsigned.len());
        let whole = if &unsigned[..point] == b"0" { &[] } else { &unsigned[..point] };
        Self { is_negative: unsigned.len() < text.len(), whole, fraction: unsigned.get(point + 1..).unwrap_or(&[]) }
    }

    fn digits(self) -> impl DoubleEndedIterator<Item = u8> + 'a {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    #[inline(never)]
    fn at_scale(self, scale: i32) -> (Unscaled, bool) {
        let places = self.whole.len() as i32 + scale;
        let kept = places.max(0) as usize;
        let is_exact = self.digits().skip(kept).all(|digit| digit == 0);
        let rounds_up = places >= 0 && self.digits().nth(kept).is_some_and(|digit| digit >= 5);
        let digits = self.digits().chain(std::iter::repeat(0)).take(kept);
        let sign: i8 = if self.is_negative { -1 } else { 1 };
        if kept <= SMALL_DIGITS {
            let size = digits.fold(0, |number, digit| number * 10 + i128::from(digit)) + i128::from(rounds_up);
            return (Unscaled::Small(size * i128::from(sign)), is_exact);
        }
        let size = BigInt::from_radix_be(Sign::Plus, &digits.collect::<Vec<_>>(), 10).expect("decimal digits");
        (Unscaled::from_big((size + u8::from(rounds_up)) * sign), is_exact)
    }

    /// The scale of Java's `BigDecimal` for the text that LogMiner shows. Past 40 characters that
    /// text has an exponent and at least two digits, as in `7.0E+60`.
    pub fn scale_as_mined(self) -> i32 {
        let length = self.whole.len() + self.fraction.len() + usize::from(!self.fraction.is_empty());
        if length <= 40 {
            return self.fraction.len() as i32;
        }
        let trailing_zeros = self.digits().rev().take_while(|&digit| digit == 0).count();
        let is_one_digit = self.digits().filter(|&digit| digit != 0).count() == 1;
        self.fraction.len() as i32 - trailing_zeros as i32 + i32::from(is_one_digit)
    }
}

/// `None` unless the number is exact at `scale` and fits 64 bits there, as nearly all are.
#[inline(always)]
fn short_at_scale(text: &str, scale: i32) -> Option<i64> {
    let unsigned = Some(text.strip_prefix('-').unwrap_or(text).as_bytes()).filter(|digits| digits.len() <= 18)?;
    let (mut size, mut places) = (0_i64, 0);
    for (index, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'.' => places = unsigned.len() - index - 1,
            digit => size = size * 10 + i64::from(digit - b'0'),
        }
    }
    let zeros = usize::try_from(scale - places as i32).ok()?;
    let size = size.checked_mul(*POWERS_OF_TEN[..=18].get(zeros)? as i64)?;
    Some(if unsigned.len() < text.len() { -size } else { size })
}

impl Unscaled {
    /// Plain text at `scale`, rounded half away from zero as Oracle does, and whether that is exact.
    #[inline(always)]
    pub fn of(text: &str, scale: i32) -> (Self, bool) {
        match short_at_scale(text, scale) {
            Some(number) => (Self::Small(number.into()), true),
            None => Plain::new(text).at_scale(scale),
        }
    }

    fn from_big(number: BigInt) -> Self {
        i128::try_from(&number).map_or(Self::Large(number), Self::Small)
    }

    #[inline(always)]
    pub fn fits(&self, precision: u32) -> bool {
        match self {
            Self::Small(number) => {
                POWERS_OF_TEN.get(precision as usize).is_none_or(|&limit| number.unsigned_abs() < limit)
            }
            Self::Large(number) => number.magnitude() < BigInt::from(10).pow(precision).magnitude(),
        }
    }

    /// The number with `precision` digits that lies nearest to this one, which has more.
    pub fn clamped(&self, precision: u32) -> Self {
        Self::from_big((BigInt::from(10).pow(precision) - 1) * self.saturated().signum())
    }

    #[inline]
    pub fn saturated(&self) -> i128 {
        match self {
            Self::Small(number) => *number,
            Self::Large(number) if number.sign() == Sign::Minus => i128::MIN,
            Self::Large(_) => i128::MAX,
        }
    }

    /// Writes the fewest bytes that keep the sign, as Java's `BigInteger` does.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Small(number) => {
                let spare_bytes = ((number ^ (number >> 127)).leading_zeros() as usize - 1) / 8;
                out.long(16 - spare_bytes as i64);
                push_first(16 - spare_bytes, (number << (8 * spare_bytes)).to_be_bytes(), out);
            }
            Self::Large(number) => out.bytes(&number.to_signed_bytes_be()),
        }
    }
}

/// Plain text with at least `scale` digits after the point.
pub fn padded(text: &str, scale: usize) -> String {
    let digits = Plain::new(text).fraction.len();
    let point = if digits == 0 && scale > 0 { "." } else { "" };
    format!("{text}{point}{}", "0".repeat(scale.saturating_sub(digits)))
}

/// The plain text of a decimal's bytes. `None` if the scale is far outside Oracle's range.
pub fn to_text(unscaled: &[u8], scale: i64) -> Option<String> {
    orefine_model::number::to_plain(&format!("{}e{}", BigInt::from_signed_bytes_be(unscaled), scale.checked_neg()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn halves_round_away_from_zero() {
        for (text, scale, unscaled, is_exact) in [
            ("2.345", 2, 235, false),
            ("-2.345", 2, -235, false),
            ("0.004", 2, 0, false),
            ("0.5", 0, 1, false),
            ("4700", -2, 47, true),
            ("49", -2, 0, false),
            ("7", -2, 0, false),
            ("0", -2, 0, true),
        ] {
            assert_eq!(Unscaled::of(text, scale), (Unscaled::Small(unscaled), is_exact), "{text}");
        }
    }

    #[test]
    fn a_number_too_long_for_plain_text_has_the_scale_of_its_exponent_form() {
        let scale = |text| Plain::new(&orefine_model::number::to_plain(text).unwrap()).scale_as_mined();
        assert_eq!(
            [scale("5e39"), scale("5e40"), scale("5.25e60"), scale("3e-39"), scale("3e-40")],
            [0, -39, -58, 39, 41]
        );
    }

    proptest! {
        #[test]
        fn bytes_are_those_of_a_big_integer(digits in "-?[1-9][0-9]{0,45}", shift in -30..50_i32, spare in 0..4_i32) {
            let text = orefine_model::number::to_plain(&format!("{digits}e{}", -shift)).unwrap();
            let (unscaled, is_exact) = Unscaled::of(&text, shift + spare);
            let expected = (digits.parse::<BigInt>().unwrap() * 10_i32.pow(spare as u32)).to_signed_bytes_be();
            let mut written = Vec::new();
            unscaled.write(&mut written);
            prop_assert!(is_exact);
            prop_assert_eq!(&written[1..], &expected[..]);
            prop_assert_eq!(to_text(&expected, (shift + spare).into()), Some(text));
        }
    }
}
