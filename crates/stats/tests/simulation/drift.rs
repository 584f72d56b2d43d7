use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Binomial, Poisson};
use tracelake_stats::drift::{Alert, Detector, Scale, WINDOWS_PER_DAY, Window, threshold};

use crate::{median, normal, runs};

const FLEET: u64 = 300;

#[derive(Clone, Copy)]
struct Series {
    tasks_an_hour: f64,
    /// A rate, or `None` for a log-normal cost.
    rate: Option<f64>,
    /// Identical tasks in each session.
    session: f64,
    /// Whether weekends are 60% dearer, in some time zone, and the level also wobbles for about a day at a time.
    has_weeks: bool,
    /// What the shift grows by each day.
    creep: f64,
}

const STEADY: Series = Series { tasks_an_hour: 200.0, rate: None, session: 1.0, has_weeks: false, creep: 0.0 };

impl Series {
    /// Volume swings four to one each day, and the level wobbles for about an hour at a time. `shift` is added to the
    /// log of the cost, or to the rate, from the window `onset`.
    fn windows(self, rng: &mut ChaCha8Rng, days: i64, onset: i64, shift: f64) -> Vec<Window> {
        let (mut wobble, mut windows, phase) = (normal(rng), Vec::new(), rng.random::<f64>());
        let (mut slow_wobble, week_phase) =
            if self.has_weeks { (normal(rng), 4 * rng.random_range(0..168)) } else { (0.0, 0) };
        for index in 0..days * WINDOWS_PER_DAY {
            let mut weekend = 0.0;
            if self.has_weeks {
                slow_wobble = 0.9896 * slow_wobble + 0.1438 * normal(rng);
                weekend = 1.6_f64.ln() * f64::from((index + week_phase) / WINDOWS_PER_DAY % 7 >= 5);
            }
            wobble = 0.78 * wobble + 0.626 * normal(rng);
            let rhythm = 1.0 + 0.6 * (std::f64::consts::TAU * (index as f64 / WINDOWS_PER_DAY as f64 + phase)).sin();
            let units: f64 = rng.sample(Poisson::new(self.tasks_an_hour / 4.0 * rhythm / self.session).unwrap());
            let shift =
                if index >= onset { shift + self.creep * (index - onset) as f64 / WINDOWS_PER_DAY as f64 } else { 0.0 };
            if units == 0.0 {
                continue;
            }
            let (sum, squares) = match self.rate.map(|rate| rate + shift) {
                Some(rate) => {
                    let odds = rate / (1.0 - rate) * (0.1 * (wobble + slow_wobble) + weekend).exp();
                    let ones = rng.sample(Binomial::new(units as u64, odds / (1.0 + odds)).unwrap()) as f64;
                    (ones, ones)
                }
                None => {
                    let mean = shift + weekend + 0.05 * (wobble + slow_wobble) + 1.25 * normal(rng) / units.sqrt();
                    let scatter = if units > 1.0 {
                        1.5625 * rng.sample(rand_distr::ChiSquared::new(units - 1.0).unwrap())
                    } else {
                        0.0
                    };
                    (units * mean, units * mean * mean + scatter)
                }
            };
            let (size, area) = (self.session, self.session * self.session);
            let (tasks, sum_of_squares) = (units * size, squares * size);
            windows.push(Window {
                unseen: 0.0,
                index,
                tasks,
                sum: sum * size,
                sum_of_squares,
                unit_nn: units * area,
                unit_ny: sum * area,
                unit_yy: squares * area,
            });
        }
        windows
    }

    fn alerts(self, windows: &[Window]) -> Vec<Alert> {
        let scale = if self.rate.is_some() { Scale::Rate } else { Scale::Log };
        let assessment =
            Detector { scale, threshold: threshold(FLEET as usize, 1.0), effect_factor: 1.0, pinned_reference: None }
                .replay(windows);
        assessment.resolved.into_iter().chain(assessment.firing).collect()
    }
}

/// The false alerts of a fleet, on average, in each of two months of which the first begins on that day.
fn false_alerts(has_weeks: bool, first_day: i64) -> [f64; 2] {
    let (fleets, mut rng, mut alerts) = (runs(60).div_ceil(20), ChaCha8Rng::seed_from_u64(1), [0; 2]);
    for index in 0..fleets * FLEET {
        let series = Series {
            tasks_an_hour: [4.0, 20.0, 200.0, 2000.0, 20_000.0][index as usize % 5],
            rate: [None, Some(0.8), Some(0.99), Some(0.02)][index as usize % 4].filter(|_| !has_weeks || index % 8 < 4),
            session: if index % 3 == 0 { 3.0 } else { 1.0 },
            has_weeks,
            ..STEADY
        };
        for alert in series.alerts(&series.windows(&mut rng, first_day + 60, 0, 0.0)) {
            if let Ok(day) = usize::try_from(alert.opened / WINDOWS_PER_DAY - first_day) {
                alerts[usize::from(day >= 30)] += 1;
            }
        }
    }
    let months = alerts.map(|count| f64::from(count) / fleets as f64);
    println!(
        "false alerts over {FLEET} series from day {first_day}, mean of {fleets} fleets: {months:.2?} in two months"
    );
    months
}

/// A new user's first month, in which the reference is at its thinnest, and the month after.
#[test]
fn three_hundred_steady_series_raise_under_one_false_alert_a_month() {
    assert!(false_alerts(false, 0).iter().all(|alerts| *alerts < 1.0));
}

#[test]
fn dear_weekends_and_long_wobble_keep_that_budget_after_three_weeks() {
    assert!(false_alerts(true, 21).iter().all(|alerts| *alerts <= 1.0));
}

#[test]
fn a_cost_that_creeps_up_is_caught_within_four_weeks() {
    for (has_weeks, days_before) in [(false, 0), (false, 21), (true, 21)] {
        let series = Series { has_weeks, creep: 1.01_f64.ln(), ..STEADY };
        let (onset, mut rng) = (days_before * WINDOWS_PER_DAY, ChaCha8Rng::seed_from_u64(3));
        let delay = |_| {
            let alerts = series.alerts(&series.windows(&mut rng, days_before + 28, onset, 0.0));
            let caught = alerts.into_iter().find(|alert| alert.opened >= onset && alert.is_rise);
            caught.map(|alert| ((alert.opened - onset) / WINDOWS_PER_DAY) as u64)
        };
        let days: Vec<_> = (0..runs(100)).map(delay).collect();
        let share = days.iter().flatten().count() as f64 / days.len() as f64;
        println!(
            "1% a day after {days_before} days, weekends {has_weeks}: caught in {share}, median day {:?}",
            median(days)
        );
        assert!(share >= 0.9);
    }
}

#[test]
fn a_shift_on_a_dear_weekend_is_still_found() {
    let series = Series { has_weeks: true, ..STEADY };
    let (onset, mut rng) = (28 * WINDOWS_PER_DAY, ChaCha8Rng::seed_from_u64(4));
    let delay = |_| {
        let alerts = series.alerts(&series.windows(&mut rng, 33, onset, 1.5_f64.ln()));
        alerts.iter().find(|alert| alert.opened >= onset).map(|alert| (alert.opened + 1 - onset) as u64)
    };
    let hours = median((0..runs(40)).map(delay).collect()).map_or(f64::INFINITY, |windows| windows as f64 / 4.0);
    println!("cost x1.5 with weekends and long wobble: median {hours} hours");
    assert!(hours <= 36.0);
}

#[test]
fn real_shifts_are_found_from_the_second_day_on() {
    let steady = |rate| Series { rate, ..STEADY };
    let shifts = [
        ("cost x1.3", None, 1.3_f64.ln()),
        ("cost x2", None, 2_f64.ln()),
        ("success 0.80 to 0.70", Some(0.8), -0.1),
        ("success 0.99 to 0.95", Some(0.99), -0.04),
    ];
    for (name, rate, shift) in shifts {
        let hours = [1, 15].map(|days_before| {
            let (onset, mut rng) = (days_before * WINDOWS_PER_DAY + 4, ChaCha8Rng::seed_from_u64(2));
            let delay = |_| {
                let alerts = steady(rate).alerts(&steady(rate).windows(&mut rng, days_before + 3, onset, shift));
                alerts.iter().find(|alert| alert.opened >= onset).map(|alert| (alert.opened + 1 - onset) as u64)
            };
            median((0..runs(40)).map(delay).collect()).map_or(f64::INFINITY, |windows| windows as f64 / 4.0)
        });
        println!(
            "{name} at 200 tasks an hour: median {} hours after 1 day of history, {} after 15",
            hours[0], hours[1]
        );
        assert!(hours.iter().all(|hours| *hours <= 12.0), "{name}");
    }
}

#[test]
fn a_pinned_reference_shows_the_slowest_creep() {
    let window = |index: i64| {
        let (tasks, mean) = (500.0, 0.003 * (index / WINDOWS_PER_DAY - 14).max(0) as f64);
        let (sum, squares) = (tasks * mean, tasks * (1.0 + mean * mean));
        Window {
            index,
            unseen: 0.0,
            tasks,
            sum,
            sum_of_squares: squares,
            unit_nn: tasks,
            unit_ny: sum,
            unit_yy: squares,
        }
    };
    let windows: Vec<_> = (0..75 * WINDOWS_PER_DAY).map(window).collect();
    let fires = |pinned_reference| {
        Detector { scale: Scale::Log, threshold: threshold(300, 1.0), effect_factor: 1.0, pinned_reference }
            .replay(&windows)
            .firing
            .is_some()
    };
    assert_eq!((fires(None), fires(Some(0..14 * WINDOWS_PER_DAY))), (false, true));
}
