//! Compresses a column's pages, and describes them for the file's footer.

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

const LEVEL: i32 = 1;
const PAGE_HEADER_BYTES: usize = 32;

/// One for all of a file's columns.
pub(super) struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    pub(super) fn new() -> Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self(compressor))
    }

    pub(super) fn compress(&mut self, mut page: Page) -> Result<CompressedPage> {
        let (Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. } | Page::DictionaryPage { buf, .. }) = &mut page;
        let size = buf.len();
        *buf = self.0.compress(buf)?.into_boxed_slice().into();
        Ok(CompressedPage::new(page, size))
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
            let pages = self.pages.iter().map(|page| compressor.compress(page.compressed_page().clone()));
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
