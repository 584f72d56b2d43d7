//! Divides a backlog among rounds. A round holds the ids of its traces, so one that took any backlog whole could run
//! out of memory, and then again at every restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use tracelake_store::{DataFile, Marker};

use super::View;

/// Versions of the facts, up to which `tasks` has read them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cursors {
    pub(super) spans: i64,
    pub(super) scores: i64,
}

impl Cursors {
    pub(super) fn at_end(view: &View) -> Self {
        Self { spans: view.spans.version, scores: view.scores.version }
    }

    /// For a round that revises the stored rows. Scores go first: they then find the tasks that were there before the
    /// backlog, however long it is, and every task in it is assembled with its scores.
    pub(super) fn after_revision(view: &View, most_rows: u64) -> Self {
        let ((spans, scores), end) = (view.unread_files(), Self::at_end(view));
        match last_version_within(&scores, most_rows) {
            Some(scores) => Self { spans: view.tasks.marker(&Marker::SpansCursor).unwrap_or(-1), scores },
            None => Self { spans: last_version_within(&spans, most_rows).unwrap_or(end.spans), ..end },
        }
    }

    /// For a round that replaces every row. Only the first may leave some for later, or tasks would vanish meanwhile.
    pub(super) fn after_replacement(view: &View, most_rows: u64) -> Self {
        let is_first = view.tasks.marker(&Marker::SpansCursor).is_none() && view.tasks.files().is_empty();
        let end = Self::at_end(view);
        let cut = last_version_within(view.spans.files(), most_rows);
        Self { spans: cut.filter(|_| is_first).unwrap_or(end.spans), ..end }
    }

    pub(super) fn have_reached(self, goal: Self) -> bool {
        self.spans >= goal.spans && self.scores >= goal.scores
    }

    pub(super) fn markers(self) -> [(Marker, i64); 2] {
        [(Marker::SpansCursor, self.spans), (Marker::ScoresCursor, self.scores)]
    }
}

/// The files up to a cursor, and those after it.
pub(super) fn split_at(files: &[Arc<DataFile>], cursor: i64) -> (Vec<Arc<DataFile>>, Vec<Arc<DataFile>>) {
    files.iter().cloned().partition(|file| !file.is_after(Some(cursor)))
}

/// The last of the earliest commits that together have at most `most_rows`; `None` if that is all of them. A cursor
/// cannot divide a commit, so the first counts whatever its size.
fn last_version_within(files: &[Arc<DataFile>], most_rows: u64) -> Option<i64> {
    let mut commits = BTreeMap::<Option<i64>, u64>::new();
    for file in files {
        *commits.entry(file.sequence).or_default() += file.rows;
    }
    let mut taken = 0;
    let mut last = None;
    for (version, rows) in commits {
        taken += rows;
        if last.is_some() && taken > most_rows {
            return last;
        }
        last = version;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(files: &[(i64, u64)], most_rows: u64) -> Option<i64> {
        let file = |&(version, rows): &(i64, u64)| {
            let mut file = DataFile::unlisted(String::new(), 0);
            file.sequence = Some(version);
            file.rows = rows;
            Arc::new(file)
        };
        last_version_within(&files.iter().map(file).collect::<Vec<_>>(), most_rows)
    }

    #[test]
    fn a_portion_is_whole_commits_and_at_least_one() {
        let files = [(7, 5), (3, 4), (3, 4), (9, 1)];
        assert_eq!([1, 12, 13, 14].map(|most_rows| cut(&files, most_rows)), [Some(3), Some(3), Some(7), None]);
        assert_eq!([cut(&[(3, 100)], 1), cut(&[], 1)], [None, None]);
    }
}
