//! What a refresher remembers for as long as its tenure holds.

use std::collections::VecDeque;

use tracelake_model::Time;
use tracelake_store::Marker;

use super::late::LateTraces;
use super::open::OpenTraces;
use super::portion::last_version_within;
use super::view::files_after;
use super::{Goal, RefreshSettings, Tenure, View, lowest};

pub(super) struct Shift {
    pub(super) tenure: Tenure,
    /// Spans up to this version may have rows although the cursor is yet to pass them. The process that had the shard
    /// before may have made those, and so may a step that went by files.
    pub(super) used_until: i64,
    /// The version of `spans` up to which it has read.
    pub(super) cursor: i64,
    pub(super) open: OpenTraces,
    pub(super) late: LateTraces,
    /// Versions of `spans`, each with the watermark that vouched for it. The first has been used, and the others not.
    watermarks: VecDeque<(i64, Time)>,
}

impl Shift {
    pub(super) fn begin(tenure: Tenure, view: &View) -> Self {
        Self {
            tenure,
            used_until: view.spans.version,
            cursor: lowest(&view.tasks, Marker::Replay, tenure.shards).min(view.spans.version),
            open: OpenTraces::default(),
            late: LateTraces::default(),
            watermarks: [(view.spans.version, view.watermark)].into(),
        }
    }

    pub(super) fn holds(&self, view: &View) -> bool {
        self.tenure.holds(&view.tasks) && self.tenure.holds(&view.calls)
    }

    /// The version of `spans` from which a successor must read again, if any spans wait.
    pub(super) fn replay(&self) -> Option<i64> {
        self.open.replay().into_iter().chain(self.late.replay()).min()
    }

    /// The same for spans that may change a closed task. They count as unread, so that nothing takes `tasks` for complete.
    pub(super) fn unread_since(&self) -> Option<i64> {
        self.open.unclosed_since().into_iter().chain(self.late.replay()).min()
    }

    /// Whether the last round took an earlier view.
    pub(super) fn is_catching_up(&self) -> bool {
        self.watermarks.len() > 1
    }

    /// For a refresher that has fallen a little behind: the view as it was when only as many spans had come as a round
    /// takes into memory. Going by the files instead would read every open trace again, and leave it further behind.
    pub(super) fn earlier_view(&mut self, view: &View, goal: Goal, settings: &RefreshSettings) -> Option<View> {
        let unread = files_after(&view.spans, self.cursor);
        let is_near = unread.iter().map(|file| file.rows).sum::<u64>() <= settings.most_rows_in_a_round;
        // Another program's file may hold old spans, which such a view would lack.
        let may_cut =
            is_near && goal != Goal::Settle && !view.is_renewing() && !unread.iter().any(|file| file.is_foreign);
        let cut = last_version_within(&unread, settings.most_spans_taken_live());
        let cut = cut.filter(|cut| may_cut && *cut >= self.used_until);
        self.watermarks.push_back((view.spans.version, view.watermark));
        while self.watermarks.get(1).is_some_and(|(version, _)| cut.is_none_or(|cut| *version <= cut)) {
            self.watermarks.pop_front();
        }
        Some(View {
            spans: view.spans.without_files_after(cut?),
            watermark: self.watermarks.front()?.1,
            ..view.clone()
        })
    }
}
