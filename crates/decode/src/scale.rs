//! A `success` score runs from 0 to 1. One on another scale would be read as a success from its lowest step on.

use serde::{Deserialize, Serialize};
use tracelake_model::{SUCCESS_SCORE, SUCCESS_VALUES, Score};

use crate::{Cause, Refusal};

/// The worst and the best value of a source's `success` scores, written as `1..5`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scale {
    worst: f64,
    best: f64,
}

impl TryFrom<String> for Scale {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = |part: &str| part.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        match text.split_once("..").and_then(|(worst, best)| number(worst).zip(number(best))) {
            Some((worst, best)) if worst != best => Ok(Self { worst, best }),
            _ => Err(format!("`{text}` is no scale; write the worst and the best value, as in 1..5")),
        }
    }
}

impl From<Scale> for String {
    fn from(Scale { worst, best }: Scale) -> Self {
        format!("{worst}..{best}")
    }
}

impl Scale {
    /// Where a value lies, from 0 at the worst to 1 at the best.
    pub(crate) fn share_of(self, value: f64) -> f64 {
        (value - self.worst) / (self.best - self.worst)
    }
}

/// Leaves the score as it is if it is refused.
pub(crate) fn bring_into_range(score: &mut Score, scale: Option<Scale>) -> Result<(), Refusal> {
    let Some(value) = score.value.filter(|_| score.name == SUCCESS_SCORE) else { return Ok(()) };
    let share = scale.map_or(value, |scale| scale.share_of(value));
    if SUCCESS_VALUES.contains(&share) {
        score.value = Some(share);
        return Ok(());
    }
    Err(Cause::BadValue.because(match scale {
        Some(scale) => format!("the success score {value} is outside its scale, {}; mend one of them", String::from(scale)),
        None => format!(
            "the success score {value} is not from 0 to 1; state the source's scale, as with --scale 1..5, and load all of its scores again"
        ),
    }))
}

/// Whether it can be the chance that a task had of being scored.
pub(crate) fn is_share(share: f64) -> bool {
    (1e-9..=1.0).contains(&share)
}
