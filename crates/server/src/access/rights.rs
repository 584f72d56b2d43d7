use serde::{Deserialize, Serialize};
use tracelake_model::Text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Counts, costs, rates and verdicts, and the ids and labels that they are grouped by.
    Figures,
    /// Prompts, replies and whatever may quote them.
    Text,
    /// Sending scores.
    Label,
    /// Sending spans and scores.
    Send,
    /// Forgetting, ending sessions, and reading the audit.
    Admin,
}

impl Right {
    pub const ALL: [Self; 5] = [Self::Figures, Self::Text, Self::Label, Self::Send, Self::Admin];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Figures => "figures",
            Self::Text => "text",
            Self::Label => "label",
            Self::Send => "send",
            Self::Admin => "admin",
        }
    }

    fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Text | Self::Admin, Self::Figures) | (Self::Send, Self::Label))
    }
}

/// The default has no right.
#[derive(Debug, Clone, Default)]
pub(crate) struct Holder {
    /// `None` on a server without tokens.
    pub(crate) name: Option<Text>,
    pub(super) rights: Vec<Right>,
}

impl Holder {
    pub(super) fn of_everything() -> Self {
        Self { name: None, rights: Right::ALL.into() }
    }

    pub(crate) fn may(&self, wanted: Right) -> bool {
        self.rights.iter().any(|right| right.includes(wanted))
    }
}
