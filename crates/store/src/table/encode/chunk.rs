//! Compresses a column's pages, and describes them for the file's footer.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, EncodingMask, PageType, ZstdLevel};
use parquet::bloom_filter::Sbbf;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::zstd_safe::CParameter;

const LEVEL: i32 = 1;
const PAGE_HEADER_BYTES: usize = 32;
/// From this size, what comes before a page's values would spoil the codes that zstd gives to their bytes.
const LEAST_HEAD_APART: usize = 256;

/// Where zstd is to look for the repeats in a page.
#[derive(Clone, Copy)]
pub(super) enum Repeats {
    Anywhere,
    /// As among ids and counts. What repeats from further back does so by chance, and costs more to refer to than to spell.
    Near,
    /// As the last digits of decimal fractions do.
    ShortAndFar,
    /// As among random digits.
    Hardly,
}

/// A page that is not yet compressed.
pub(super) struct Draft {
    pub(super) page: Page,
    /// The bytes before its values.
    pub(super) head: usize,
    pub(super) repeats: Repeats,
}

/// One for all of a file's columns.
pub(super) struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    pub(super) fn new() -> Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self(compressor))
    }

    pub(super) fn compress(&mut self, Draft { mut page, head, repeats }: Draft) -> Result<CompressedPage> {
        // A zero leaves the choice to the level.
        let (table_bits, shortest) = match repeats {
            Repeats::Anywhere => (0, 0),
            Repeats::Near => (6, 4),
            Repeats::ShortAndFar => (14, 4),
            Repeats::Hardly => (6, 7),
        };
        self.0.set_parameter(CParameter::HashLog(table_bits))?;
        self.0.set_parameter(CParameter::MinMatch(shortest))?;
        let (Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. } | Page::DictionaryPage { buf, .. }) = &mut page;
        let size = buf.len();
        let compressed =
            if head < LEAST_HEAD_APART { self.0.compress(buf)? } else { self.in_blocks(buf.split_at(head))? };
        *buf = compressed.into_boxed_slice().into();
        Ok(CompressedPage::new(page, size))
    }

    fn in_blocks(&mut self, (first, second): (&[u8], &[u8])) -> std::io::Result<Vec<u8>> {
        let mut frame = zstd::Encoder::with_context(Vec::new(), self.0.context_mut());
        frame.set_pledged_src_size(Some((first.len() + second.len()) as u64))?;
        frame.write_all(first)?;
        frame.flush()?;
        frame.write_all(second)?;
        frame.finish()
    }
}

pub(super) struct Chunk {
    /// Any dictionary comes first.
    pub(super) pages: Vec<CompressedPage>,
    pub(super) is_compressed: bool,
    pub(super) has_values: bool,
    pub(super) statistics: Statistics,
    pub(super) filter: Option<Sbbf>,
}

impl Chunk {
    pub(super) fn size(&self) -> usize {
        self.pages.iter().map(|page| page.compressed_size() + PAGE_HEADER_BYTES).sum()
    }

    /// Only a compressed page has a checksum. A column of NULLs has no value to damage.
    pub(super) fn with_checksums(mut self, compressor: &mut Compressor) -> Result<Self> {
        if !self.is_compressed && self.has_values {
            let draft = |page: &Page| Draft { page: page.clone(), head: 0, repeats: Repeats::Anywhere };
            let pages = self.pages.iter().map(|page| compressor.compress(draft(page.compressed_page())));
            self.pages = pages.collect::<Result<_>>()?;
            self.is_compressed = true;
        }
        Ok(self)
    }

    pub(super) fn serialise(self, descriptor: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let encodings: Vec<_> = self.pages.iter().map(CompressedPage::encoding).chain([Encoding::RLE]).collect();
        let mut bytes = TrackedWrite::new(Vec::with_capacity(self.size()));
        let mut index = OffsetIndexBuilder::new();
        let mut rows = 0;
        let mut full_size = 0;
        let mut dictionary_size = None;
        for page in self.pages {
            let written = SerializedPageWriter::new(&mut bytes).write_page(page)?;
            full_size += written.uncompressed_size as i64;
            if written.page_type == PageType::DICTIONARY_PAGE {
                dictionary_size = Some(written.compressed_size as i64);
            } else {
                rows += i64::from(written.num_values);
                index.append_row_count(written.num_values.into());
                index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            }
        }
        let bytes = Bytes::from(bytes.into_inner()?);
        let compression = Compression::ZSTD(ZstdLevel::try_new(LEVEL)?);
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(if self.is_compressed { compression } else { Compression::UNCOMPRESSED })
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings.iter()))
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(full_size)
            .set_num_values(rows)
            .set_dictionary_page_offset(dictionary_size.map(|_| 0))
            .set_data_page_offset(dictionary_size.unwrap_or(0))
            .set_statistics(self.statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: self.filter,
            column_index: None,
            offset_index: Some(index.build()),
        };
        Ok((bytes, closed))
    }
}
