//! Exact percentiles of values that each stand for several.

/// The percentile, interpolated between neighbours, of a list in which each value came as often as its weight says.
/// Each pair is a value and its weight. The pairs are left in another order.
pub fn weighted_percentile(pairs: &mut [(f64, f64)], share: f64) -> Option<f64> {
    let total: f64 = pairs.iter().map(|(_, weight)| weight).sum();
    let position = share * (total - 1.0).max(0.0);
    if !pairs.is_empty() && pairs.iter().all(|(_, weight)| *weight == 1.0) {
        // Without sampling, one selection finds both neighbours.
        let (_, (below, _), later) = pairs.select_nth_unstable_by(position as usize, |a, b| a.0.total_cmp(&b.0));
        let above = later.iter().map(|(value, _)| *value).min_by(f64::total_cmp).filter(|_| position.fract() > 0.0);
        return Some(*below + (above.unwrap_or(*below) - *below) * position.fract());
    }
    let below = at_rank(pairs, position.floor())?;
    let above = if position.fract() > 0.0 { at_rank(pairs, position.ceil())? } else { below };
    Some(below + (above - below) * position.fract())
}

/// Halves the list again and again, which takes less time than sorting it.
fn at_rank(mut pairs: &mut [(f64, f64)], mut rank: f64) -> Option<f64> {
    while pairs.len() > 1 {
        let middle = pairs.len() / 2;
        pairs.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        let (lower, upper) = pairs.split_at_mut(middle);
        let weight: f64 = lower.iter().map(|(_, weight)| weight).sum();
        if rank < weight {
            pairs = lower;
        } else {
            pairs = upper;
            rank -= weight;
        }
    }
    pairs.first().map(|(value, _)| *value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_weights_give_the_usual_percentile() {
        let mut pairs = [700.0, 100.0, 500.0, 300.0].map(|value| (value, 1.0));
        let found = [0.0, 0.5, 0.95, 1.0].map(|share| weighted_percentile(&mut pairs, share).map(f64::round));
        assert_eq!(found, [100.0, 400.0, 670.0, 700.0].map(Some));
        assert_eq!(weighted_percentile(&mut [], 0.5), None);
    }

    /// The list is 1, 1, 1, 1, 5, 9, 9, 9, 9.
    #[test]
    fn a_weight_repeats_its_value() {
        let mut pairs = [(9.0, 4.0), (1.0, 4.0), (5.0, 1.0)];
        let found = [0.25, 0.4375, 0.5, 0.625].map(|share| weighted_percentile(&mut pairs, share));
        assert_eq!(found, [1.0, 3.0, 5.0, 9.0].map(Some));
    }
}
