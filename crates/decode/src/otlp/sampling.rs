//! OpenTelemetry's samplers write the chance that a trace was kept into its `tracestate`.

const THRESHOLD_DIGITS: usize = 14;
/// Every threshold is below this.
const CERTAINTY: u64 = 1 << 56;

/// How many traces a kept one stands for. `None` if the state does not say.
pub(super) fn weight(trace_state: &str) -> Option<f64> {
    let own = trace_state.split(',').find_map(|member| member.trim().strip_prefix("ot="))?;
    let part = |key: &str| own.split(';').find_map(|part| part.strip_prefix(key));
    if let Some(digits) = part("th:") {
        if !(1..=THRESHOLD_DIGITS).contains(&digits.len()) || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        // The threshold is the share that was dropped, written without its trailing zeros.
        let dropped = u64::from_str_radix(digits, 16).ok()? << (4 * (THRESHOLD_DIGITS - digits.len()));
        return Some(CERTAINTY as f64 / (CERTAINTY - dropped) as f64);
    }
    // The specification's earlier form gives a power of two.
    let power = part("p:")?.parse::<u8>().ok().filter(|power| *power <= 56)?;
    Some(2_f64.powi(power.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weight_is_one_over_the_chance_of_being_kept() {
        let states = ["ot=th:0", "ot=th:8", "ot=th:c", "acme=th:8, ot=rv:9b8233f7e3a151;th:e", "ot=p:4;r:7"];
        assert_eq!(states.map(weight), [1.0, 2.0, 4.0, 8.0, 16.0].map(Some));
        assert!((weight("ot=th:fd70a4").unwrap() - 100.0).abs() < 1e-3);
    }

    #[test]
    fn a_state_that_does_not_say_gives_no_weight() {
        for state in ["", "acme=th:8", "ot=rv:9b8233f7e3a151", "ot=th:", "ot=th:+8", "ot=th:800000000000000", "ot=p:63"]
        {
            assert_eq!(weight(state), None, "{state}");
        }
    }
}
