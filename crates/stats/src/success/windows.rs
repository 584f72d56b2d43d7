use super::Tally;

const SECOND: i64 = 1_000_000;

/// Rolling windows, in seconds. Each is `[end - length, end)`, and ends on a multiple of the step.
#[derive(Debug, Clone, Copy)]
pub struct Windows {
    pub length: i64,
    pub step: i64,
    /// They stop at the first one that reaches past this.
    pub last_second: i64,
}

impl Windows {
    /// Shows each window that has tasks, with its end, for as long as `visit` gives true. Gives whether it always did.
    /// Each slice has times, and no window's edge cuts through it.
    pub fn visit(self, mut slices: Vec<Tally>, mut visit: impl FnMut(i64, &Tally) -> bool) -> bool {
        slices.sort_by_key(|slice| slice.times);
        let second = |slice: &Tally| slice.times.map_or(0, |(first, _)| first.div_euclid(SECOND));
        let end_after = |second: i64| (second.div_euclid(self.step) + 1).saturating_mul(self.step);
        let mut window = Tally::default();
        let mut held = 0..0;
        let mut end = i64::MIN;
        while let Some(oldest) = slices.get(held.start) {
            end = end_after(second(oldest)).max(end.saturating_add(self.step));
            if end > end_after(self.last_second) {
                break;
            }
            while let Some(slice) = slices.get(held.end).filter(|slice| second(slice) < end) {
                window.merge(slice);
                held.end += 1;
            }
            while !held.is_empty() && second(&slices[held.start]) < end.saturating_sub(self.length) {
                window.remove(&slices[held.start]);
                held.start += 1;
            }
            if held.is_empty() {
                continue;
            }
            window.times =
                slices[held.start].times.zip(slices[held.end - 1].times).map(|(first, last)| (first.0, last.1));
            if !visit(end, &window) {
                return false;
            }
        }
        true
    }
}
