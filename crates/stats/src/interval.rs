//! 95% intervals for figures that are summed over independent units, such as tasks or task keys.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::canary::Sums;

pub(crate) const Z: f64 = 1.959_963_984_540_054;

fn residual_squares(sums: &Sums, ratio: f64) -> f64 {
    (sums.yy - 2.0 * ratio * sums.xy + ratio * ratio * sums.xx).max(0.0)
}

/// For `Σy / Σx`, where each unit had `y` hits in `x` tries. It is Wilson's interval, on as many tries as the units
/// are worth: tries that resemble each other within a unit count for less.
pub fn rate(sums: &Sums) -> Option<[f64; 2]> {
    let rate = Some(sums.y / sums.x).filter(|rate| (0.0..=1.0).contains(rate))?;
    let spread = rate * (1.0 - rate);
    let tries = if spread == 0.0 || sums.units < 2.0 {
        // Nothing shows how alike a unit's tries are, so they are taken to be the same.
        sums.x * sums.x / sums.xx
    } else {
        let correction = if sums.xx > sums.x { sums.units / (sums.units - 1.0) } else { 1.0 };
        (spread * sums.x * sums.x / (correction * residual_squares(sums, rate))).min(sums.x)
    };
    wilson(rate, tries)
}

pub fn wilson(rate: f64, tries: f64) -> Option<[f64; 2]> {
    let spread = Some(rate * (1.0 - rate)).filter(|spread| *spread >= 0.0 && tries > 0.0)?;
    let weight = Z * Z / tries;
    let centre = rate + weight / 2.0;
    let reach = (weight * (spread + weight / 4.0)).sqrt();
    Some([centre - reach, centre + reach].map(|bound| (bound / (1.0 + weight)).clamp(0.0, 1.0)))
}

/// For `Σy / Σx`, by the delta method. With every `x` at 1 it is Student's interval for a mean.
pub fn ratio(sums: &Sums) -> Option<[f64; 2]> {
    let ratio = Some(sums.y / sums.x).filter(|ratio| ratio.is_finite())?;
    let reach = student_reach(residual_squares(sums, ratio), sums.units)? / sums.x.abs();
    Some([ratio - reach, ratio + reach])
}

/// How far the interval of a sum reaches, given the squared residuals of its units. One unit gives none.
pub(crate) fn student_reach(squares: f64, units: f64) -> Option<f64> {
    let critical = StudentsT::new(0.0, 1.0, units - 1.0).ok()?.inverse_cdf(0.975);
    Some(critical * (squares * units / (units - 1.0)).sqrt())
}

/// The chance of a statistic at least this far from zero. Without degrees of freedom, it is taken to be normal.
pub fn p_value(statistic: f64, freedom: Option<f64>) -> Option<f64> {
    let distribution = StudentsT::new(0.0, 1.0, freedom.unwrap_or(f64::INFINITY)).ok()?;
    (!statistic.is_nan()).then(|| 2.0 * distribution.sf(statistic.abs().min(1e9)))
}

/// The chance that `draws` of `total` things, taken without replacement, are all among `wanted` of them.
pub fn chance_of_all(wanted: f64, total: f64, draws: f64) -> Option<f64> {
    let is_possible = (0.0..=total).contains(&wanted) && (0.0..=total.min(1e6)).contains(&draws);
    is_possible
        .then(|| (0..draws as u64).map(|drawn| (wanted - drawn as f64).max(0.0) / (total - drawn as f64)).product())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums(units: impl IntoIterator<Item = (f64, f64)>) -> Sums {
        let mut sums = Sums::default();
        units.into_iter().for_each(|(y, x)| sums.add_unit(1.0, x, y));
        sums
    }

    fn rounded(interval: Option<[f64; 2]>) -> [String; 2] {
        interval.unwrap().map(|bound| format!("{bound:.4}"))
    }

    #[test]
    fn single_tries_give_the_textbook_wilson_interval() {
        assert_eq!(rounded(rate(&sums((0..263).map(|index| (f64::from(index < 81), 1.0))))), ["0.2553", "0.3662"]);
        assert_eq!(rounded(rate(&sums([(0.0, 1.0); 20]))), ["0.0000", "0.1611"]);
    }

    #[test]
    fn identical_tries_within_a_unit_add_no_certainty() {
        let [low, high] = rate(&sums((0..263).map(|index| (10.0 * f64::from(index < 81), 10.0)))).unwrap();
        assert!((low - 0.2553).abs() < 2e-4 && (high - 0.3662).abs() < 2e-4, "{low} {high}");
    }

    /// Student's own data: the extra hours of sleep that one drug gave over another.
    #[test]
    fn a_mean_has_students_interval_and_p_value() {
        let differences = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4];
        assert_eq!(rounded(ratio(&sums(differences.map(|hours| (hours, 1.0))))), ["0.7001", "2.4599"]);
        assert!((p_value(4.0621, Some(9.0)).unwrap() - 0.002833).abs() < 1e-6);
        assert!((p_value(-Z, None).unwrap() - 0.05).abs() < 1e-9);
    }

    #[test]
    fn too_little_data_has_no_interval() {
        assert_eq!([rate(&sums([])), ratio(&sums([(1.0, 1.0)])), ratio(&sums([(1.0, 0.0); 3]))], [None; 3]);
    }

    #[test]
    fn draws_are_without_replacement() {
        assert_eq!([chance_of_all(3.0, 4.0, 2.0), chance_of_all(1.0, 4.0, 2.0)], [Some(0.5), Some(0.0)]);
        assert_eq!(chance_of_all(2.0, 2.0, 3.0), None);
    }
}
