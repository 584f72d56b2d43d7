use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use tracelake_model::Time;

use crate::{Cause, DateOrder, Refusal};

const NAMED_MONTH_FORMATS: &[&str] =
    &["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y", "%A, %B %d, %Y"];
const CLOCK_FORMATS: &[&str] = &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];

/// Reads a time, a date, or a count of seconds, milliseconds, microseconds or nanoseconds since 1970.
///
/// `zone` applies where the text names none. The error's reason continues a sentence that starts with the text.
pub fn parse_time(text: &str, zone: Tz, order: Option<DateOrder>) -> Result<Time, Refusal> {
    if let Some(time) = from_utc(text).or_else(|| DateTime::parse_from_rfc3339(text).ok().map(Time::from)) {
        return Ok(time);
    }
    let text = text.trim().replace(['\u{a0}', '\u{202f}'], " ");
    if let Some(time) = from_epoch(&text).or_else(|| DateTime::parse_from_rfc2822(&text).ok().map(Time::from)) {
        return Ok(time);
    }
    let unreadable = || Cause::BadValue.because("is not a time; write it like 2026-11-02T09:00:00Z");
    let (local, offset) = match from_spreadsheet_serial(&text) {
        Some(local) => (local, None),
        None => {
            let (date, rest) = read_date(&text, order)?.ok_or_else(unreadable)?;
            let (clock, offset) = read_clock(rest).ok_or_else(unreadable)?;
            (date.and_time(clock), offset)
        }
    };
    if let Some(offset) = offset {
        return offset.from_local_datetime(&local).single().map(Time::from).ok_or_else(unreadable);
    }
    let skipped = || Cause::BadValue.because(format!("does not exist in {zone}, whose clocks changed then"));
    zone.from_local_datetime(&local).earliest().map(Time::from).ok_or_else(skipped)
}

/// Just `2026-11-02T09:00:00.123456Z`, with any digits after the point or none. Programs write little else, and the
/// general reader would be a tenth of the cost of a flat record.
fn from_utc(text: &str) -> Option<Time> {
    let (stamp, fraction) = text.as_bytes().strip_suffix(b"Z")?.split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _] = stamp else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + u32::from(digit - b'0')))
    };
    let nanos = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => number(digits)? * 10_u32.pow(9 - digits.len() as u32),
        _ => return None,
    };
    let date = NaiveDate::from_ymd_opt(number(&stamp[..4])? as i32, number(&stamp[5..7])?, number(&stamp[8..10])?)?;
    let time = date.and_hms_nano_opt(number(&stamp[11..13])?, number(&stamp[14..16])?, number(&stamp[17..])?, nanos)?;
    Some(Time(time.and_utc().timestamp_micros()))
}

/// The unit follows from the size, for any time from 1973 to the year 5000.
fn from_epoch(text: &str) -> Option<Time> {
    let (whole, fraction) = match text.parse::<i64>() {
        Ok(whole) => (whole, 0.0),
        Err(_) => text
            .replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|number| *number < 9e18)
            .map(|number| (number as i64, number.fract()))?,
    };
    let micros_each = match whole {
        ..100_000_000 => return None,
        100_000_000..100_000_000_000 => 1_000_000,
        100_000_000_000..100_000_000_000_000 => 1000,
        100_000_000_000_000..100_000_000_000_000_000 => 1,
        _ => return Some(Time(whole / 1000)),
    };
    Some(Time(whole * micros_each + (fraction * micros_each as f64).round() as i64))
}

/// Spreadsheets count days from the end of 1899; the range is 2000 to 2100.
fn from_spreadsheet_serial(text: &str) -> Option<chrono::NaiveDateTime> {
    let days = text.replace(',', ".").parse::<f64>().ok().filter(|days| (36_526.0..73_051.0).contains(days))?;
    let origin = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_time(NaiveTime::MIN);
    origin.checked_add_signed(TimeDelta::milliseconds((days * 86_400_000.0).round() as i64))
}

/// The date's two readings, day first and month first, if it is written in numbers with the year last.
fn readings(text: &str) -> [Option<(NaiveDate, &str)>; 2] {
    [["%d", "%m"], ["%m", "%d"]].map(|[first, second]| {
        let formats = ['/', '-', '.']
            .into_iter()
            .flat_map(|mark| ["%Y", "%y"].map(|year| format!("{first}{mark}{second}{mark}{year}")));
        formats.into_iter().find_map(|format| date_in(text, &format))
    })
}

fn date_in<'a>(text: &'a str, format: &str) -> Option<(NaiveDate, &'a str)> {
    let is_whole =
        |(date, rest): &(NaiveDate, &str)| date.year() >= 1900 && !rest.starts_with(|next: char| next.is_ascii_digit());
    NaiveDate::parse_and_remainder(text, format).ok().filter(is_whole)
}

/// The order of day and month, if this date has only one reading.
pub(crate) fn date_order_shown_by(text: &str) -> Option<DateOrder> {
    match readings(text.trim()) {
        [Some(_), None] => Some(DateOrder::Dmy),
        [None, Some(_)] => Some(DateOrder::Mdy),
        _ => None,
    }
}

fn read_date(text: &str, order: Option<DateOrder>) -> Result<Option<(NaiveDate, &str)>, Refusal> {
    let plain_formats = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"].iter().chain(NAMED_MONTH_FORMATS);
    if let Some(date) = plain_formats.into_iter().find_map(|format| date_in(text, format)) {
        return Ok(Some(date));
    }
    // Nobody puts the month first between dots.
    let is_dotted = text.chars().find(|letter| !letter.is_ascii_digit()) == Some('.');
    match (order.or(is_dotted.then_some(DateOrder::Dmy)), readings(text)) {
        (Some(DateOrder::Dmy), [date, _]) | (Some(DateOrder::Mdy), [_, date]) => Ok(date),
        (None, [Some((day_first, _)), Some((month_first, _))]) if day_first != month_first => Err(Cause::Ambiguous
            .because(format!(
                "could be {day_first} or {month_first}; say which with --date-order dmy or --date-order mdy"
            ))),
        (None, [day_first, month_first]) => Ok(day_first.or(month_first)),
    }
}

fn read_clock(text: &str) -> Option<(NaiveTime, Option<FixedOffset>)> {
    let text = text.trim_start_matches(['T', 't', ',', ' ']).trim_start_matches("at ").replace(',', ".");
    if text.is_empty() {
        return Some((NaiveTime::MIN, None));
    }
    let (clock, zone) = CLOCK_FORMATS.iter().find_map(|format| NaiveTime::parse_and_remainder(&text, format).ok())?;
    let offset = match zone.trim().trim_end_matches(" UTC") {
        "" => return Some((clock, None)),
        "Z" | "z" | "UTC" | "GMT" => FixedOffset::east_opt(0)?,
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
        offset => offset.trim_start_matches("UTC").trim_start_matches("GMT").parse().ok()?,
    };
    Some((clock, Some(offset)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Result<String, Refusal> {
        parse_time(text, Tz::UTC, order).map(|time| time.to_string())
    }

    #[test]
    fn common_spellings_of_one_instant_agree() {
        for text in [
            "2026-11-25T14:30:00Z",
            "2026-11-25 14:30:00",
            "2026-11-25 14:30",
            "2026-11-25T20:00:00+05:30",
            "2026-11-25 15:30:00+01",
            "2026-11-25 09:30:00 -0500",
            "2026-11-25 14:30:00,000",
            "2026-11-25 14:30:00 UTC",
            "2026-11-25 14:30:00 +0000 UTC",
            "2026/11/25 14:30:00",
            "20261125T143000Z",
            "25/11/2026 14:30",
            "11/25/26 2:30 PM",
            "25.11.2026 14:30:00",
            "Nov 25, 2026, 2:30:00 PM",
            "25 November 2026 14:30",
            "Wed, 25 Nov 2026 14:30:00 GMT",
            "1795617000",
            "1795617000000",
            "1795617000000000",
            "1795617000000000000",
            "1795617000.0",
            "46351.60416666667",
        ] {
            assert_eq!(read(text, None).as_deref(), Ok("2026-11-25T14:30:00Z"), "{text}");
        }
    }

    #[test]
    fn the_usual_spelling_and_every_one_a_letter_from_it_read_as_chrono_reads_them() {
        for usual in ["2028-02-29T23:59:59Z", "1969-12-31T09:05:50.25Z", "2026-11-30T20:00:00.123456789Z"] {
            assert!(from_utc(usual).is_some());
            for (at, letter) in (0..usual.len()).flat_map(|at| (' '..='z').map(move |letter| (at, letter))) {
                let text = format!("{}{letter}{}", &usual[..at], &usual[at + 1..]);
                let expected = DateTime::parse_from_rfc3339(&text).ok().map(Time::from);
                assert!(from_utc(&text).is_none_or(|time| Some(time) == expected), "{text}");
            }
        }
    }

    #[test]
    fn an_ambiguous_date_names_the_flag_that_settles_it() {
        let refusal = read("03/04/2026", None).unwrap_err();
        assert_eq!(refusal.cause, Cause::Ambiguous);
        assert!(refusal.reason.contains("--date-order"));
        assert_eq!(read("03/04/2026", Some(DateOrder::Dmy)).unwrap(), "2026-04-03T00:00:00Z");
        assert_eq!(read("03/04/2026", Some(DateOrder::Mdy)).unwrap(), "2026-03-04T00:00:00Z");
    }

    #[test]
    fn a_time_without_a_zone_is_read_in_the_given_one() {
        let time = parse_time("2026-07-01 12:00", Tz::Europe__Berlin, None).unwrap();
        assert_eq!(time.to_string(), "2026-07-01T10:00:00Z");
    }

    #[test]
    fn what_is_not_a_time_is_refused() {
        for text in ["yesterday", "12", "2026-13-45", "2026-11-25 25:00", "2026-11-25 14:30 EST", "-1e30", "NaN"] {
            assert!(read(text, None).is_err(), "{text}");
        }
    }
}
