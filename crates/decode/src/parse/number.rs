use crate::usage::count_from;
use crate::{Cause, DecimalMark, Refusal};

/// Drops the dollar signs and the spaces and apostrophes that group digits.
fn bare(text: &str) -> String {
    let text = text.trim().trim_start_matches("US").trim_start_matches('D').trim_end_matches("USD");
    text.chars().filter(|letter| !letter.is_whitespace() && !matches!(letter, '$' | '\'' | '’')).collect()
}

/// Whether `digits` could be a whole number with `separator` between its thousands.
fn is_grouped(digits: &str, separator: char) -> bool {
    let mut groups = digits.trim_start_matches(['-', '+']).split(separator);
    let all_digits = |group: &str| group.bytes().all(|digit| digit.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0') && all_digits(first))
        && groups.all(|group| group.len() == 3 && all_digits(group))
}

/// The decimal mark, if this number has only one reading and that reading shows it.
pub(crate) fn decimal_mark_shown_by(text: &str) -> Option<DecimalMark> {
    let text = bare(text);
    match (read(&text, DecimalMark::Point), read(&text, DecimalMark::Comma)) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}

fn read(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, thousands) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    if whole.contains(thousands) && !is_grouped(whole, thousands) {
        return None;
    }
    let plain = format!("{}{}{fraction}", whole.replace(thousands, ""), if fraction.is_empty() { "" } else { "." });
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

pub(crate) fn parse_number(text: &str, mark: Option<DecimalMark>) -> Result<f64, Refusal> {
    let text = bare(text);
    match (mark, read(&text, DecimalMark::Point), read(&text, DecimalMark::Comma)) {
        (Some(DecimalMark::Point), Some(number), _) | (Some(DecimalMark::Comma), _, Some(number)) => Ok(number),
        (None, Some(point), Some(comma)) if point != comma => Err(Cause::Ambiguous
            .because(format!("could be {point} or {comma}; say which with --decimal point or --decimal comma"))),
        (_, Some(number), _) | (_, _, Some(number)) => Ok(number),
        (_, None, None) => Err(Cause::BadValue.because("is not a number")),
    }
}

/// A count is whole, which settles `1,234` and `1.234` whatever the decimal mark.
pub(crate) fn parse_count(text: &str, mark: Option<DecimalMark>) -> Result<i64, Refusal> {
    let text = bare(text);
    let readings = [DecimalMark::Point, DecimalMark::Comma].map(|mark| read(&text, mark).and_then(count_from));
    let count = match (mark, readings) {
        (Some(DecimalMark::Point), [Some(count), _]) | (Some(DecimalMark::Comma), [_, Some(count)]) => Some(count),
        // `2,000` is two thousand: nobody writes a count with three decimals.
        (_, [point, comma]) => point.max(comma),
    };
    count.ok_or_else(|| Cause::BadValue.because("is not a whole number from 0 to a trillion"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_with_one_reading_need_no_setting() {
        for (text, number) in [
            ("0,125", 0.125),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("$0.25", 0.25),
            ("1 234,5", 1234.5),
            ("1,5E-05", 1.5e-5),
        ] {
            assert_eq!(parse_number(text, None), Ok(number), "{text}");
        }
    }

    #[test]
    fn a_number_with_two_readings_follows_the_mark_or_names_the_flag() {
        assert_eq!(parse_number("1,234", Some(DecimalMark::Comma)), Ok(1.234));
        assert_eq!(parse_number("1,234", Some(DecimalMark::Point)), Ok(1234.0));
        assert!(parse_number("1,234", None).unwrap_err().reason.contains("--decimal"));
    }

    #[test]
    fn counts_are_whole() {
        for (text, count) in [("1,234", 1234), ("1.234", 1234), ("2.000", 2000), ("12.0", 12), ("1,234,567", 1_234_567)]
        {
            assert_eq!(parse_count(text, None), Ok(count), "{text}");
        }
        for text in ["1.5", "-3", "many", "1e300", "inf", "€3"] {
            assert!(parse_count(text, None).is_err(), "{text}");
        }
    }
}
