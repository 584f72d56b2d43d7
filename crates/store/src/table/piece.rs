//! A part of a file that can be read alone, so that finding one trace costs no more in a large file than in a small one.

use std::ops::Range;
use std::sync::Arc;

use parquet::file::metadata::ParquetMetaData;

use super::DataFile;

/// The last piece of a longer file takes the rest.
const MOST_PIECES: u64 = 16;

/// The row groups of a file whose first rows are within a range. There may be none.
#[derive(Debug, Clone, PartialEq)]
pub struct Piece {
    pub file: Arc<DataFile>,
    pub starts: Range<u64>,
}

impl Piece {
    /// Every row of the file is in one of them. It takes no reading.
    pub fn all_of(file: &Arc<DataFile>, rows: u64) -> impl Iterator<Item = Self> {
        let count = if file.has_row_count() { (file.rows / rows).clamp(1, MOST_PIECES) } else { 1 };
        (0..count).map(move |number| {
            let end = if number + 1 == count { u64::MAX } else { (number + 1) * rows };
            Self { file: file.clone(), starts: number * rows..end }
        })
    }

    pub fn is_whole(&self) -> bool {
        self.starts == (0..u64::MAX)
    }

    pub fn estimated_rows(&self) -> u64 {
        self.starts.end.min(self.file.rows) - self.starts.start
    }
}

pub(super) fn groups_starting_in(footer: &ParquetMetaData, starts: &Range<u64>) -> Vec<usize> {
    let mut groups = Vec::new();
    let mut first_row = 0;
    for (number, group) in footer.row_groups().iter().enumerate() {
        if starts.contains(&first_row) {
            groups.push(number);
        }
        first_row += group.num_rows().unsigned_abs();
    }
    groups
}
