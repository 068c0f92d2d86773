//! The text of `TO_YMINTERVAL` and `TO_DSINTERVAL`. The sign covers all fields.

use orefine_model::Moment;

use super::time::nanoseconds;

/// `-0003-07`, in months.
pub fn year_to_month(text: &str) -> Option<i64> {
    let (sign, text) = split_sign(text);
    let (years, months) = text.split_once('-')?;
    Some(sign * (field(years, u32::MAX)? * 12 + field(months, 11)?))
}

/// `+02 06:30:15.5`.
pub fn day_to_second(text: &str) -> Option<Moment> {
    let (sign, text) = split_sign(text);
    let (days, clock) = text.split_once(' ')?;
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let (hours, clock) = clock.split_once(':')?;
    let (minutes, seconds) = clock.split_once(':')?;
    let total =
        ((field(days, u32::MAX)? * 24 + field(hours, 23)?) * 60 + field(minutes, 59)?) * 60 + field(seconds, 59)?;
    let nanos = i128::from(total) * 1_000_000_000 + i128::from(nanoseconds(fraction.as_bytes())?);
    Moment::from_nanos(i128::from(sign) * nanos)
}

fn split_sign(text: &str) -> (i64, &str) {
    let text = text.trim();
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

fn field(digits: &str, most: u32) -> Option<i64> {
    let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse::<u32>().ok().filter(|&number| is_number && number <= most).map(i64::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_covers_every_field() {
        assert_eq!(year_to_month("-0000-05"), Some(-5));
        assert_eq!(year_to_month("+999999999-11"), Some(11_999_999_999));
        assert_eq!(day_to_second("-00 00:00:01.25").unwrap().total_nanos(), -1_250_000_000);
        assert_eq!(day_to_second("+01 01:01:01.").unwrap().seconds, 90_061);
        assert_eq!((year_to_month("1-12"), day_to_second("1 24:00:00"), year_to_month("1-+2")), (None, None, None));
    }
}
