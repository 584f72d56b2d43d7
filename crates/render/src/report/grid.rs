//! A report's tables, as cells of text.

use serde::Serialize;

use crate::words::{count, percent, signed_usd, usd};

const UNKNOWN: &str = "–";
const LONGEST_NAME: usize = 80;

#[derive(Serialize)]
pub(super) struct Grid {
    /// Each heading, and whether its cells are numbers.
    pub(super) columns: Vec<(String, bool)>,
    pub(super) rows: Vec<Vec<String>>,
    /// Each row's share of the spend, where that is drawn as a bar.
    shares: Vec<f64>,
    /// Whether it says only what the section's chart does.
    repeats_chart: bool,
}

pub(super) enum Cell<'a> {
    Text(Option<&'a str>),
    Count(Option<f64>),
    Usd(Option<f64>),
    Effect(f64),
    Percent(Option<f64>),
    /// A share of the period's spend, which is also drawn as a bar.
    Share(Option<f64>),
}

impl Cell<'_> {
    pub(super) fn count(number: u64) -> Self {
        Self::Count(Some(number as f64))
    }

    fn written(&self) -> String {
        match *self {
            Self::Text(None) => "(unknown)".into(),
            Self::Text(Some(text)) => match text.char_indices().nth(LONGEST_NAME) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.into(),
            },
            Self::Count(value) => shown(value, count),
            Self::Usd(value) => shown(value, usd),
            Self::Effect(value) => signed_usd(value),
            Self::Percent(value) | Self::Share(value) => shown(value, percent),
        }
    }
}

impl Grid {
    /// Every row gives its cells with their headings, so a cell cannot land under another's.
    pub(super) fn of<'a, const N: usize>(rows: impl IntoIterator<Item = [(&'a str, Cell<'a>); N]>) -> Self {
        let mut grid = Self { columns: Vec::new(), rows: Vec::new(), shares: Vec::new(), repeats_chart: false };
        for row in rows {
            grid.columns =
                row.iter().map(|(heading, cell)| ((*heading).into(), !matches!(cell, Cell::Text(_)))).collect();
            grid.rows.push(row.iter().map(|(_, cell)| cell.written()).collect());
            for (_, cell) in row {
                if let Cell::Share(share) = cell {
                    grid.shares.push(share.unwrap_or(0.0));
                }
            }
        }
        grid
    }

    pub(super) fn repeating_the_chart(self) -> Self {
        Self { repeats_chart: true, ..self }
    }
}

pub(super) fn shown(value: Option<f64>, write: fn(f64) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), write)
}
