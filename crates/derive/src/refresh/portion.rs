//! Divides a backlog among rounds. A round holds the ids of its traces, so one that took any backlog whole could run
//! out of memory, and then again at every restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracelake_store::DataFile;

use super::View;
use super::view::files_after;
use crate::find::Files;

/// The files of facts that one round reads, and the versions that they take the cursors to.
pub(super) struct Portion {
    pub(super) spans: Files,
    pub(super) scores: Files,
    pub(super) later_spans: Files,
    pub(super) spans_cursor: i64,
    pub(super) scores_cursor: i64,
    pub(super) is_last: bool,
}

impl Portion {
    /// Scores go first: they then find the tasks that were there before the backlog, however long it is, and every task
    /// in it is assembled with its scores.
    pub(super) fn next(view: &View, spans_read: i64, scores_read: i64, most_rows: u64) -> Self {
        let spans = files_after(&view.spans, spans_read);
        let mut scores = files_after(&view.scores, scores_read);
        let (spans_cut, scores_cut) = match last_version_within(&scores, most_rows) {
            Some(cut) => (Some(spans_read), Some(cut)),
            None => (last_version_within(&spans, most_rows), None),
        };
        let spans_cursor = spans_cut.unwrap_or(view.spans.version);
        let scores_cursor = scores_cut.unwrap_or(view.scores.version);
        scores.retain(|file| !file.is_after(Some(scores_cursor)));
        let (later_spans, spans) = spans.into_iter().partition(|file| file.is_after(Some(spans_cursor)));
        Self { spans, scores, later_spans, spans_cursor, scores_cursor, is_last: spans_cut.is_none() }
    }
}

/// The last of the earliest commits that together have at most `most_rows`; `None` if that is all of them. A cursor
/// cannot divide a commit, so the first counts whatever its size.
pub(super) fn last_version_within(files: &[Arc<DataFile>], most_rows: u64) -> Option<i64> {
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
