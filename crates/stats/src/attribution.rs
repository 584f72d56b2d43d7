//! Splits the change in a mean between two periods over the values of one dimension. It shows association only.

/// The tasks that have one value of the dimension, in one period.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cell {
    pub tasks: f64,
    pub sum: f64,
}

/// One value's part of the change. Over all values, `mix + rate` adds up to the change exactly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Contribution {
    /// From the value's share of tasks moving.
    pub mix: f64,
    /// From its own mean moving.
    pub rate: f64,
    /// The part of `rate` that it does not have in common with the other values.
    pub own_rate: f64,
    pub share_before: f64,
    pub share_after: f64,
}

impl Contribution {
    pub fn weight(&self) -> f64 {
        self.mix.abs() + self.own_rate.abs()
    }
}

/// Takes each value's `(before, after)`. Empty if either period has no tasks.
pub fn split(values: &[(Cell, Cell)]) -> Vec<Contribution> {
    let tasks_before: f64 = values.iter().map(|(before, _)| before.tasks).sum();
    let tasks_after: f64 = values.iter().map(|(_, after)| after.tasks).sum();
    if tasks_before == 0.0 || tasks_after == 0.0 {
        return Vec::new();
    }
    let mean = |cell: &Cell| (cell.tasks > 0.0).then(|| cell.sum / cell.tasks);
    let shares_and_means = values.iter().map(|(before, after)| {
        let means = [mean(before).or(mean(after)), mean(after).or(mean(before))].map(Option::unwrap_or_default);
        ([before.tasks / tasks_before, after.tasks / tasks_after], means)
    });
    let average = |[before, after]: [f64; 2]| before.midpoint(after);
    let overall: f64 = shares_and_means.clone().map(|(shares, means)| average(shares) * average(means)).sum();
    let all_rates: f64 = shares_and_means.clone().map(|(shares, means)| average(shares) * (means[1] - means[0])).sum();
    let contribution = |(shares, means): ([f64; 2], [f64; 2])| {
        let rate = average(shares) * (means[1] - means[0]);
        Contribution {
            mix: (shares[1] - shares[0]) * (average(means) - overall),
            rate,
            own_rate: rate - average(shares) * all_rates,
            share_before: shares[0],
            share_after: shares[1],
        }
    };
    shares_and_means.map(contribution).collect()
}

/// The value that accounts for most of the change, unless the change is spread over all of them.
///
/// Two values always weigh alike, since one gains what the other loses. Then it is the one that moved the way the
/// whole did, or the one that grew.
pub fn leading_cause(contributions: &[Contribution]) -> Option<usize> {
    const LEAST_SHARE_OF_CHANGE: f64 = 0.2;
    let change: f64 = contributions.iter().map(|part| part.mix + part.rate).sum();
    let is_to_blame = |part: &Contribution| {
        if part.mix.abs() > part.own_rate.abs() {
            part.share_after > part.share_before
        } else {
            part.own_rate * change > 0.0
        }
    };
    let merit = |part: &Contribution| part.weight() * if is_to_blame(part) { 1.5 } else { 1.0 };
    let (index, leading) = contributions.iter().enumerate().max_by(|(_, a), (_, b)| merit(a).total_cmp(&merit(b)))?;
    (leading.weight() > LEAST_SHARE_OF_CHANGE * change.abs()).then_some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(values: &[[f64; 4]]) -> Vec<(Cell, Cell)> {
        values.iter().map(|v| (Cell { tasks: v[0], sum: v[1] }, Cell { tasks: v[2], sum: v[3] })).collect()
    }

    #[test]
    fn the_parts_add_up_to_the_change() {
        let parts = split(&cells(&[[100.0, 90.0, 40.0, 30.0], [50.0, 20.0, 90.0, 45.0], [0.0, 0.0, 70.0, 7.0]]));
        let total: f64 = parts.iter().map(|part| part.mix + part.rate).sum();
        assert!((total - (82.0 / 200.0 - 110.0 / 150.0)).abs() < 1e-12);
    }

    #[test]
    fn a_new_release_is_blamed_rather_than_the_one_it_replaced() {
        assert_eq!(leading_cause(&split(&cells(&[[1000.0, 800.0, 0.0, 0.0], [0.0, 0.0, 500.0, 250.0]]))), Some(1));
    }

    #[test]
    fn the_value_that_got_worse_is_blamed() {
        assert_eq!(
            leading_cause(&split(&cells(&[[500.0, 400.0, 500.0, 300.0], [500.0, 400.0, 500.0, 400.0]]))),
            Some(0)
        );
    }

    #[test]
    fn a_change_that_all_values_share_has_no_cause() {
        assert_eq!(leading_cause(&split(&cells(&[[500.0, 400.0, 500.0, 300.0], [300.0, 240.0, 300.0, 180.0]]))), None);
    }
}
