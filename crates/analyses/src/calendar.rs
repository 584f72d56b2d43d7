//! Days, weeks and months as they fall in a time zone.

use chrono::{Datelike, Days, Months, NaiveDate, TimeZone, Weekday};
use chrono_tz::Tz;
use tracelake_model::Time;
use tracelake_model::figures::CalendarUnit;
use tracelake_query::{Period, QueryError, Result, start_of};

const LONGEST_PERIOD_DAYS: i64 = 3660;
/// 0001-01-01 to 9000-01-01, well within what dates can hold.
const USABLE_TIMES: std::ops::Range<i64> = -62_135_596_800_000_000..221_845_392_000_000_000;

/// `[since, until)`, and the zone whose days it is told in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LocalPeriod {
    pub(crate) since: Time,
    pub(crate) until: Time,
    pub(crate) zone: Tz,
    /// Whether it is the first part of a month, and is compared with the same part of the month before.
    pub(crate) is_month_to_date: bool,
}

impl From<LocalPeriod> for Period {
    fn from(period: LocalPeriod) -> Self {
        Self { since: Some(period.since), until: Some(period.until) }
    }
}

pub(crate) fn date_of(time: Time, zone: Tz) -> NaiveDate {
    Time(time.0.clamp(USABLE_TIMES.start, USABLE_TIMES.end)).to_utc().with_timezone(&zone).date_naive()
}

impl LocalPeriod {
    pub fn between(since: Time, until: Time, zone: Tz) -> Result<Self> {
        if since >= until {
            return Err(QueryError::Usage(format!("the period's start ({since}) must be before its end ({until})")));
        }
        let is_usable = USABLE_TIMES.contains(&since.0) && USABLE_TIMES.contains(&until.0);
        if !is_usable || (date_of(until, zone) - date_of(since, zone)).num_days() > LONGEST_PERIOD_DAYS {
            return Err(QueryError::Usage(format!(
                "a report covers ten years at most, which {since} to {until} is not"
            )));
        }
        let period = Self { since, until, zone, is_month_to_date: false };
        let so_far = Self::month_up_to(until, zone);
        Ok(if so_far.since == since && period.unit().is_none() { so_far } else { period })
    }

    /// From the first of the month. At a month's first instant, it is the whole month before.
    pub fn month_up_to(until: Time, zone: Tz) -> Self {
        let month = Self::containing(Time(until.0 - 1), CalendarUnit::Month, zone);
        Self { until, is_month_to_date: until < month.until, ..month }
    }

    /// An ISO week, written like `2026-W45`.
    pub fn week(text: &str, zone: Tz) -> Result<Self> {
        let monday = text.trim().to_uppercase().split_once('W').and_then(|(year, week)| {
            let year = year.trim_end_matches('-').parse().ok().filter(|year| (1970..8999).contains(year))?;
            NaiveDate::from_isoywd_opt(year, week.parse().ok()?, Weekday::Mon)
        });
        let monday =
            monday.ok_or_else(|| QueryError::Usage(format!("`{text}` is not an ISO week; write one like 2026-W45")))?;
        Ok(Self::of_days(monday, monday + Days::new(7), zone))
    }

    pub fn containing(time: Time, unit: CalendarUnit, zone: Tz) -> Self {
        let date = date_of(time, zone);
        let (first, next) = match unit {
            CalendarUnit::Day => (date, date + Days::new(1)),
            CalendarUnit::Week => {
                (date.week(Weekday::Mon).first_day(), date.week(Weekday::Mon).last_day() + Days::new(1))
            }
            CalendarUnit::Month => {
                let first = date - Days::new(date.day0().into());
                (first, first + Months::new(1))
            }
        };
        Self::of_days(first, next, zone)
    }

    fn of_days(first: NaiveDate, next: NaiveDate, zone: Tz) -> Self {
        Self { since: start_of(first, zone), until: start_of(next, zone), zone, is_month_to_date: false }
    }

    pub fn since(self) -> Time {
        self.since
    }

    pub fn until(self) -> Time {
        self.until
    }

    /// The first day and the day after the last, if the period is made of whole days.
    fn whole_days(self) -> Option<(NaiveDate, NaiveDate)> {
        let first = date_of(self.since, self.zone);
        let next = date_of(self.until, self.zone);
        ([first, next].map(|day| start_of(day, self.zone)) == [self.since, self.until]).then_some((first, next))
    }

    /// As many months, else as many days, else as much time, just before it.
    pub fn previous(self) -> Self {
        if self.is_month_to_date {
            return self.a_month_earlier();
        }
        match self.whole_days() {
            Some((first, next)) if first.day() == 1 && next.day() == 1 => {
                let months = (next.year() - first.year()) * 12 + next.month() as i32 - first.month() as i32;
                Self::of_days(first - Months::new(months.unsigned_abs()), first, self.zone)
            }
            Some((first, next)) => Self::of_days(first - (next - first), first, self.zone),
            None => Self { since: Time(2 * self.since.0 - self.until.0), until: self.since, ..self },
        }
    }

    /// A month that is too short to have the same days is taken whole.
    fn a_month_earlier(self) -> Self {
        let month = Self::month_up_to(self.since, self.zone);
        let end = self.until.to_utc().with_timezone(&self.zone).naive_local();
        let Some(day) = date_of(month.since, self.zone).with_day(end.day()) else { return month };
        let same_time = self.zone.from_local_datetime(&day.and_time(end.time())).earliest();
        let as_far_into_the_day = || start_of(day, self.zone).plus(self.until.since(start_of(end.date(), self.zone)));
        Self { until: same_time.map_or_else(as_far_into_the_day, Time::from), is_month_to_date: true, ..month }
    }

    pub(crate) fn unit(self) -> Option<CalendarUnit> {
        let units = [CalendarUnit::Day, CalendarUnit::Week, CalendarUnit::Month];
        units.into_iter().find(|unit| Self::containing(self.since, *unit, self.zone) == self)
    }

    /// The start of each local day within it, and its own.
    pub(crate) fn day_starts(self) -> impl Iterator<Item = Time> {
        let later = date_of(self.since, self.zone).iter_days().skip(1).map(move |date| start_of(date, self.zone));
        std::iter::once(self.since).chain(later.take_while(move |start| *start < self.until))
    }

    /// Whether data that begins at this time misses a day of the period, or a tenth of it.
    pub(crate) fn is_well_under_way_at(self, time: Time) -> bool {
        let is_late = date_of(time, self.zone) > date_of(self.since, self.zone)
            || time.millis_since(self.since) > self.until.millis_since(self.since) / 10.0;
        is_late && time < self.until
    }

    /// As people would say it.
    pub(crate) fn name(self) -> String {
        let first = date_of(self.since, self.zone);
        match self.unit() {
            Some(CalendarUnit::Day) => first.format("%-d %B %Y").to_string(),
            Some(CalendarUnit::Week) => first.format("%G-W%V").to_string(),
            Some(CalendarUnit::Month) => first.format("%B %Y").to_string(),
            None => self.dates(),
        }
    }

    /// From its first day to its last.
    pub(crate) fn dates(self) -> String {
        let clock = |time: Time| time.to_utc().with_timezone(&self.zone).format("%-d %b %Y %H:%M");
        match self.whole_days() {
            Some((first, next)) if first + Days::new(1) == next => first.format("%-d %b %Y").to_string(),
            Some((first, next)) => {
                format!("{} to {}", first.format("%-d %b %Y"), (next - Days::new(1)).format("%-d %b %Y"))
            }
            None => format!("{} to {}", clock(self.since), clock(self.until)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(period: LocalPeriod) -> [String; 2] {
        [period.since, period.until].map(|time| time.to_string())
    }

    #[test]
    fn a_week_with_a_clock_change_is_an_hour_longer_and_the_one_before_is_not() {
        let week = LocalPeriod::week("2026-W43", chrono_tz::Europe::Berlin).unwrap();
        assert_eq!(bounds(week), ["2026-10-18T22:00:00Z", "2026-10-25T23:00:00Z"]);
        assert_eq!(bounds(week.previous()), ["2026-10-11T22:00:00Z", "2026-10-18T22:00:00Z"]);
    }

    #[test]
    fn iso_weeks_cross_the_new_year() {
        let week = LocalPeriod::week("2027-w01", Tz::UTC).unwrap();
        assert_eq!([week.previous().name(), week.previous().dates()], ["2026-W53", "28 Dec 2026 to 3 Jan 2027"]);
        assert!(["2027-W53", "2026-45", "26-W45", ""].iter().all(|text| LocalPeriod::week(text, Tz::UTC).is_err()));
    }

    #[test]
    fn a_day_whose_midnight_is_skipped_starts_at_one() {
        assert_eq!(
            start_of("2026-09-06".parse().unwrap(), chrono_tz::America::Santiago).to_string(),
            "2026-09-06T04:00:00Z"
        );
    }

    #[test]
    fn a_month_is_compared_with_the_whole_month_before() {
        let march =
            LocalPeriod::containing(start_of("2026-03-31".parse().unwrap(), Tz::UTC), CalendarUnit::Month, Tz::UTC);
        assert_eq!(march.previous().dates(), "1 Feb 2026 to 28 Feb 2026");
    }

    #[test]
    fn a_month_so_far_is_compared_with_the_same_days_of_the_month_before() {
        let berlin = chrono_tz::Europe::Berlin;
        let at = |text| tracelake_query::parse_local_moment(text, Time(0), berlin).unwrap();
        let before = |until| LocalPeriod::month_up_to(at(until), berlin).previous().dates();
        assert_eq!(before("2026-11-27T09:30:00"), "1 Oct 2026 00:00 to 27 Oct 2026 09:30");
        assert_eq!(before("2026-06-08"), "1 May 2026 to 7 May 2026");
        assert_eq!(before("2026-03-30"), "1 Feb 2026 to 28 Feb 2026");
        assert_eq!(before("2026-04-01"), "1 Feb 2026 to 28 Feb 2026");

        let range = |until| LocalPeriod::between(at("2026-06-01"), at(until), berlin).unwrap().previous().dates();
        assert_eq!(
            [range("2026-06-11"), range("2026-06-08")],
            ["1 May 2026 to 10 May 2026", "25 May 2026 to 31 May 2026"]
        );
    }
}
