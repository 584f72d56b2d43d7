//! Numbers as they are written for people.

use thousands::Separable;

/// To the cent, or to three digits below a dollar.
pub(crate) fn usd(amount: f64) -> String {
    let size = amount.abs();
    if size < 5e-9 {
        return "$0.00".into();
    }
    let decimals = if size < 1.0 { (2.0 - size.log10().floor()).min(8.0) } else { 2.0 };
    format!(
        "{}${}",
        if amount < 0.0 { "−" } else { "" },
        format!("{size:.*}", decimals as usize).separate_with_commas()
    )
}

pub(crate) fn signed_usd(amount: f64) -> String {
    format!("{}{}", if amount >= 5e-9 { "+" } else { "" }, usd(amount))
}

pub(crate) fn count(number: f64) -> String {
    format!("{number:.0}").separate_with_commas()
}

pub(crate) fn counted(number: f64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1.0 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0).replace('-', "−").replace("−0.0%", "0.0%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_keep_their_digits() {
        assert_eq!(
            [1234.567, 0.5, 0.004_321, -2.0, -1e-12].map(usd),
            ["$1,234.57", "$0.500", "$0.00432", "−$2.00", "$0.00"]
        );
    }
}
