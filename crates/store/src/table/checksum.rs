//! Finds damage in a data file.
//!
//! A query reads only parts of a file, so three things guard it. Each compressed page has zstd's own checksum. The log
//! has one of the file's end, which holds its footer and is all of a small file. It has another of the whole, for those
//! who read the whole.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use xxhash_rust::xxh3::xxh3_64;

use super::{DataFile, Table};
use crate::error::{LakeError, Result};
use crate::objects::{REQUESTS_AT_ONCE, read_bytes};

pub(super) const END_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Checksums {
    whole: u64,
    end: u64,
}

impl Checksums {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { whole: xxh3_64(bytes), end: xxh3_64(&bytes[bytes.len().saturating_sub(END_BYTES)..]) }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (whole, end) = text.split_once(' ')?;
        Some(Self { whole: u64::from_str_radix(whole, 16).ok()?, end: u64::from_str_radix(end, 16).ok()? })
    }
}

impl std::fmt::Display for Checksums {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x} {:016x}", self.whole, self.end)
    }
}

impl Table {
    /// Unchecked, and `None` if the file is missing.
    pub async fn bytes_as_they_are(&self, file: &DataFile) -> Result<Option<Bytes>> {
        read_bytes(self.store(), file.name()).await
    }

    pub(crate) async fn read_whole(&self, file: &DataFile) -> Result<Bytes> {
        let bytes = self.store().get(&file.name().into()).await?.bytes().await?;
        self.unless_damaged(file, file.checksums.map(|sums| sums.whole), bytes)
    }

    pub(super) async fn read_end(&self, file: &DataFile) -> Result<Bytes> {
        let range = file.size.saturating_sub(END_BYTES as u64)..file.size;
        let bytes = self.store().get_range(&file.name().into(), range.clone()).await?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(self.damaged(file));
        }
        self.unless_damaged(file, file.checksums.map(|sums| sums.end), bytes)
    }

    /// For a reader that opens the files itself. A process checks each file once.
    pub async fn check_ends(&self, files: &[Arc<DataFile>]) -> Result<()> {
        let mut checks = Vec::new();
        for file in files.iter().filter(|file| file.checksums.is_some() && !self.0.checked.lock().contains(file.name()))
        {
            checks.push(async move {
                self.read_end(file).await?;
                self.0.checked.lock().insert(file.name().into());
                Ok(())
            });
        }
        futures::stream::iter(checks).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    fn unless_damaged(&self, file: &DataFile, checksum: Option<u64>, bytes: Bytes) -> Result<Bytes> {
        if checksum.is_some_and(|checksum| checksum != xxh3_64(&bytes)) { Err(self.damaged(file)) } else { Ok(bytes) }
    }

    fn damaged(&self, file: &DataFile) -> LakeError {
        LakeError::Damaged { table: self.kind(), file: file.name().into() }
    }
}
