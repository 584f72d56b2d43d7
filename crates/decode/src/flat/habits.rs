//! Whether a log counts the cache inside its input, and reasoning inside its output. Only some rows show it, and what
//! they show holds for the others.

use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};
use tracelake_model::{Text, Usage};

use crate::Counted;
use crate::usage::{Counting, shown_by};

/// More than there are makers of models.
const MOST_FAMILIES: usize = 256;

/// The families whose providers count both parts inside, as OpenAI's API does.
const LIKE_OPENAI: &[&str] = &[
    "gpt",
    "chatgpt",
    "o",
    "openai",
    "ft",
    "codex",
    "deepseek",
    "qwen",
    "llama",
    "meta",
    "mistral",
    "codestral",
    "kimi",
    "moonshot",
    "glm",
    "minimax",
];

/// What the rows of one source have shown so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Habits {
    cache: Habit,
    reasoning: Habit,
}

/// A gateway logs each provider's own counts, so the evidence is kept by the family of the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Habit {
    shown_outside: BTreeSet<Text>,
    #[serde(skip)]
    assumed_inside: BTreeSet<Text>,
}

#[derive(Clone, Copy)]
enum Part {
    Cache,
    Reasoning,
}

impl Part {
    /// These providers count it inside, so another family's evidence says nothing about them.
    fn is_inside_at_its_provider(self, family: &str) -> bool {
        LIKE_OPENAI.contains(&family)
            || match self {
                Self::Cache => ["gemini", "grok"].contains(&family),
                Self::Reasoning => ["claude", "anthropic"].contains(&family),
            }
    }
}

impl Habit {
    fn is_outside(&self, part: Part, family: &str) -> bool {
        self.shown_outside.contains(family)
            || !(self.shown_outside.is_empty() || part.is_inside_at_its_provider(family))
    }
}

impl Habits {
    fn of(&self, part: Part) -> &Habit {
        match part {
            Part::Cache => &self.cache,
            Part::Reasoning => &self.reasoning,
        }
    }

    /// Takes in what the other's rows have shown.
    pub fn add(&mut self, other: &Self) {
        self.cache.shown_outside.extend(other.cache.shown_outside.iter().cloned());
        self.reasoning.shown_outside.extend(other.reasoning.shown_outside.iter().cloned());
    }

    /// Whether a row was read in a way that a later one showed to be wrong.
    pub fn has_misread(&self) -> bool {
        let was_wrong = |part| self.of(part).assumed_inside.iter().any(|family| self.of(part).is_outside(part, family));
        was_wrong(Part::Cache) || was_wrong(Part::Reasoning)
    }
}

/// Completes what is stated about a row with what the row shows, or else with what its source has shown.
pub(super) fn settle(habits: &RwLock<Habits>, model: Option<&str>, usage: Usage, stated: Counting) -> Counting {
    let [cache, reasoning] = shown_by(usage, stated.total);
    let decide = |part, tokens: i64, shown| (tokens > 0).then(|| decide(habits, part, &family_of(model), shown));
    Counting {
        cache: stated.cache.or_else(|| decide(Part::Cache, usage.cached(), cache)),
        reasoning: stated.reasoning.or_else(|| decide(Part::Reasoning, usage.reasoning.unwrap_or(0), reasoning)),
        ..stated
    }
}

fn decide(habits: &RwLock<Habits>, part: Part, family: &Text, shown: Option<Counted>) -> Counted {
    let known = habits.read().unwrap_or_else(PoisonError::into_inner);
    let habit = known.of(part);
    let (counted, families) = match shown {
        Some(Counted::Inside) => return Counted::Inside,
        Some(Counted::Outside) => (Counted::Outside, &habit.shown_outside),
        None if habit.is_outside(part, family) => return Counted::Outside,
        None => (Counted::Inside, &habit.assumed_inside),
    };
    if families.len() < MOST_FAMILIES && !families.contains(family) {
        drop(known);
        let mut habits = habits.write().unwrap_or_else(PoisonError::into_inner);
        let habit = match part {
            Part::Cache => &mut habits.cache,
            Part::Reasoning => &mut habits.reasoning,
        };
        let families = if counted == Counted::Outside { &mut habit.shown_outside } else { &mut habit.assumed_inside };
        families.insert(family.clone());
    }
    counted
}

/// The first word of a model's name: `openai/gpt-5` gives `gpt`.
fn family_of(model: Option<&str>) -> Text {
    let name = model.and_then(|model| model.rsplit('/').next()).unwrap_or_default();
    let mut family = Text::new(&name[..name.bytes().take_while(u8::is_ascii_alphabetic).count()]);
    family.make_ascii_lowercase();
    family
}
