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
}

impl Series {
    /// Volume swings four to one each day, and the level wobbles for about an hour at a time. `shift` is added to the
    /// log of the cost, or to the rate, from the window `onset`.
    fn windows(self, rng: &mut ChaCha8Rng, days: i64, onset: i64, shift: f64) -> Vec<Window> {
        let (mut wobble, mut windows, phase) = (normal(rng), Vec::new(), rng.random::<f64>());
        for index in 0..days * WINDOWS_PER_DAY {
            wobble = 0.78 * wobble + 0.626 * normal(rng);
            let rhythm = 1.0 + 0.6 * (std::f64::consts::TAU * (index as f64 / WINDOWS_PER_DAY as f64 + phase)).sin();
            let units: f64 = rng.sample(Poisson::new(self.tasks_an_hour / 4.0 * rhythm / self.session).unwrap());
            let shift = if index >= onset { shift } else { 0.0 };
            if units == 0.0 {
                continue;
            }
            let (sum, squares) = match self.rate.map(|rate| rate + shift) {
                Some(rate) => {
                    let odds = rate / (1.0 - rate) * (0.1 * wobble).exp();
                    let ones = rng.sample(Binomial::new(units as u64, odds / (1.0 + odds)).unwrap()) as f64;
                    (ones, ones)
                }
                None => {
                    let mean = shift + 0.05 * wobble + 1.25 * normal(rng) / units.sqrt();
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

/// A new user's first month, in which the reference is at its thinnest, and the month after.
#[test]
fn three_hundred_steady_series_raise_under_one_false_alert_a_month() {
    let (fleets, mut rng, mut alerts) = (runs(60).div_ceil(20), ChaCha8Rng::seed_from_u64(1), [0; 2]);
    for index in 0..fleets * FLEET {
        let series = Series {
            tasks_an_hour: [4.0, 20.0, 200.0, 2000.0, 20_000.0][index as usize % 5],
            rate: [None, Some(0.8), Some(0.99), Some(0.02)][index as usize % 4],
            session: if index % 3 == 0 { 3.0 } else { 1.0 },
        };
        for alert in series.alerts(&series.windows(&mut rng, 60, 0, 0.0)) {
            alerts[usize::from(alert.opened >= 30 * WINDOWS_PER_DAY)] += 1;
        }
    }
    let [first, second] = alerts.map(|count| f64::from(count) / fleets as f64);
    println!(
        "false alerts a month over {FLEET} series, mean of {fleets} fleets: first month {first:.2}, second {second:.2}"
    );
    assert!(first < 1.0 && second < 1.0);
}

#[test]
fn real_shifts_are_found_from_the_second_day_on() {
    let steady = |rate| Series { tasks_an_hour: 200.0, rate, session: 1.0 };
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
fn a_pinned_reference_shows_creep_that_a_moving_one_absorbs() {
    let window = |index: i64| {
        let (tasks, mean) = (500.0, 0.006 * (index / WINDOWS_PER_DAY - 14).max(0) as f64);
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
    let windows: Vec<_> = (0..45 * WINDOWS_PER_DAY).map(window).collect();
    let fires = |pinned_reference| {
        Detector { scale: Scale::Log, threshold: threshold(300, 1.0), effect_factor: 1.0, pinned_reference }
            .replay(&windows)
            .firing
            .is_some()
    };
    assert_eq!((fires(None), fires(Some(0..14 * WINDOWS_PER_DAY))), (false, true));
}
