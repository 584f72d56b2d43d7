//! Payment card numbers, as ISO/IEC 7812 numbers them and as they are printed.

use crate::finding::{Finding, starts_a_word};

const KIND: &str = "card";
const SHORTEST: usize = 14;
/// The lengths of the groups of digits. Nineteen digits in one run are more likely an id.
const LAYOUTS: [&[usize]; 7] = [&[16], &[15], &[14], &[4, 4, 4, 4], &[4, 4, 4, 4, 3], &[4, 6, 5], &[4, 6, 4]];

pub(crate) fn find(text: &[u8], findings: &mut Vec<Finding<'_>>) {
    let could_be_within = |position: usize| {
        text[position].is_ascii_digit()
            || (matches!(text[position], b' ' | b'-') && position > 0 && text[position - 1].is_ascii_digit())
    };
    let mut start = 0;
    while start + SHORTEST <= text.len() {
        // Looking from the far end lets most of a text go unread.
        if let Some(obstacle) = (start..start + SHORTEST).rev().find(|position| !could_be_within(*position)) {
            start = obstacle + 1;
        } else if let Some(end) = card_at(text, start) {
            findings.push(Finding { kind: KIND, range: start..end });
            start = end;
        } else {
            let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let is_escaped = matches!(text[..start], [.., b'%'] | [.., b'%', _] | [.., b'\\', b'u']);
            start += if is_escaped { 1 + 3 * usize::from(text[start - 1] == b'u') } else { digits.max(1) };
        }
    }
}

/// Gives the number's end.
fn card_at(text: &[u8], start: usize) -> Option<usize> {
    let goes_on_a_number =
        matches!(text[..start], [.., b'0'..=b'9', b'.' | b'-'] | [.., b'a'..=b'f', b'-'] | [.., b'_']);
    if !(b'2'..=b'6').contains(&text[start]) || !starts_a_word(text, start) || goes_on_a_number {
        return None;
    }
    LAYOUTS.into_iter().rev().find_map(|layout| {
        let end = start + laid_out(&text[start..], layout)?;
        let goes_on = match text[end..] {
            [b'.' | b'-', b'0'..=b'9', ..] => true,
            [next, ..] => next.is_ascii_alphanumeric() || next == b'_',
            [] => false,
        };
        let digits: Vec<u8> =
            text[start..end].iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0').collect();
        (!goes_on && has_an_issuer(&digits) && passes_luhn(&digits)).then_some(end)
    })
}

/// The length of the text's start, if that has such groups with one kind of gap between them.
fn laid_out(text: &[u8], layout: &[usize]) -> Option<usize> {
    let mut length = 0;
    for group in layout {
        if length > 0 {
            text.get(length).filter(|gap| matches!(gap, b' ' | b'-') && **gap == text[layout[0]])?;
            length += 1;
        }
        text.get(length..length + group).filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
        length += group;
    }
    Some(length)
}

fn has_an_issuer(digits: &[u8]) -> bool {
    let prefix = digits[..4].iter().fold(0, |number, digit| 10 * number + u32::from(*digit));
    match digits.len() {
        // Diners Club
        14 => matches!(prefix, 3000..=3059 | 3600..=3699 | 3800..=3999),
        // American Express
        15 => matches!(prefix, 3400..=3499 | 3700..=3799),
        // Mir, Mastercard, Diners Club, JCB, Visa, Mastercard, Discover, UnionPay and Discover again
        _ => {
            matches!(prefix, 2200..=2204 | 2221..=2720 | 3000..=3059 | 3528..=3589 | 4000..=4999 | 5100..=5599 | 6011 | 6200..=6299 | 6440..=6599)
        }
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let mut sum = 0;
    for (place, digit) in digits.iter().rev().enumerate() {
        let weighted = u32::from(*digit) * (1 + place as u32 % 2);
        sum += weighted / 10 + weighted % 10;
    }
    sum % 10 == 0
}
