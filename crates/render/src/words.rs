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

/// `3 spans`, or `1 span`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", number.separate_with_commas(), if number == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0).replace('-', "−").replace("−0.0%", "0.0%")
}

/// Three significant digits, in eight decimals at most.
pub(crate) fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 8.0);
    format!("{value:.*}", decimals as usize)
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// What counts as a success on that basis.
pub fn meaning_of_success(basis: &str) -> &'static str {
    match basis {
        "status" => "finished without error",
        "field" => "reported by the agent",
        "reviewed" => "reviewed by people",
        "judged" => "judged, with no correction",
        _ => "measured in several ways",
    }
}

/// Four decimals, or as many as four significant digits need.
pub fn rounded(number: f64) -> String {
    let decimals = if number == 0.0 { 4.0 } else { (3.0 - number.abs().log10().floor()).clamp(4.0, 12.0) };
    format!("{number:.*}", decimals as usize)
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
