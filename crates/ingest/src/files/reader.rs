//! Works out what an input holds, and cuts it into chunks of whole records.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tracelake_decode::SessionFile;

use super::Input;
use super::chunk::{Chunk, OpenFile, Records};
use crate::IngestError;
use crate::error::Result;
use crate::source::Source;

const CHUNK_BYTES: usize = 1 << 20;
const LARGEST_RECORD: u64 = 256 << 20;
/// A smaller record counts as this much of a chunk, since its reject would take more.
const LEAST_RECORD_BYTES: usize = 128;
/// Of a CSV file.
const LARGEST_ROW: u64 = 32 << 20;
/// In a row that is longer than a chunk, a byte that may end a cell counts as this many more, which holding it takes.
const BYTES_FOR_A_CELL: u64 = 16;

/// Takes a chunk's records, and says whether more are wanted.
type Emit<'a> = dyn FnMut(Records) -> bool + 'a;
type Stream = Box<dyn Read>;

pub(super) fn read(
    input: &Input,
    mut source: Source,
    bytes_read: Arc<AtomicU64>,
    take: &mut dyn FnMut(Chunk) -> bool,
) -> Result<()> {
    let name = input.name();
    let unreadable =
        |error: io::Error| IngestError::Input { input: name.clone(), problem: format!("{error}. Nothing was stored") };
    let (format, head, stream) = open(input, bytes_read).map_err(unreadable)?;
    if format == Format::Delimited {
        let header =
            source.decoder.find_header(&head).map_err(|error| IngestError::Settings(format!("{name}: {error}")))?;
        source.read_with.header = Some(header);
    }
    let file = Arc::new(OpenFile { name: name.clone(), source });
    let emit = &mut |records| take(Chunk { file: file.clone(), records });
    let may_be_session =
        matches!(format, Format::JsonLines | Format::JsonDocument) && file.source.read_with.mapping.map.is_empty();
    if let Some(session) = may_be_session.then(|| SessionFile::recognise(head.trim_ascii_start())).flatten() {
        return session_file(session, format, stream, emit).map_err(unreadable);
    }
    let result = match (format, &file.source.read_with.header) {
        (_, Some(header)) => delimited(stream, header, emit),
        (Format::Parquet, _) => parquet(stream, emit),
        (Format::Protobuf, _) => protobuf(stream, emit),
        (Format::JsonDocument, _) => json_document(stream, emit),
        _ => json_lines(stream, emit),
    };
    result.map_err(unreadable)
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Parquet,
    Protobuf,
    JsonLines,
    JsonDocument,
    Delimited,
}

fn open(input: &Input, bytes_read: Arc<AtomicU64>) -> io::Result<(Format, Vec<u8>, Stream)> {
    let count = move |bytes: &[u8]| {
        bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
    };
    let (mut head, mut stream) = peek(Box::new(Watched(input.open()?, count)))?;
    if head.starts_with(b"\x1f\x8b") {
        (head, stream) = peek(Box::new(flate2::read::MultiGzDecoder::new(stream)))?;
    }
    let extension = input.extension();
    let has_control_bytes = head.iter().take(512).any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
    if head.starts_with(b"PAR1") {
        return Ok((Format::Parquet, head, stream));
    } else if head.starts_with(b"PK\x03\x04") {
        return Err(io::Error::other("it is a workbook or a zip archive; save it as CSV, or unpack it"));
    } else if ["pb", "binpb"].contains(&extension.as_str()) || (has_control_bytes && matches!(head[0], 0 | b'\n')) {
        return Ok((Format::Protobuf, head, stream));
    }
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
    let (head, stream) = peek(Box::new(text))?;
    Ok((text_format(head.trim_ascii_start(), &extension), head, stream))
}

fn text_format(head: &[u8], extension: &str) -> Format {
    let mut lines = head.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    let is_record = |line: &[u8]| line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok();
    let opens_array =
        head.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start().first(), Some(b'{' | b']')));
    let is_indented = lines.clone().nth(1).is_some_and(|line| line.first().is_some_and(u8::is_ascii_whitespace));
    let is_lines_by_name = ["jsonl", "ndjson"].contains(&extension);
    match head.first() {
        _ if opens_array || (head.starts_with(b"{") && !lines.clone().take(1).any(is_record) && is_indented) => {
            Format::JsonDocument
        }
        _ if lines.by_ref().take(50).any(is_record) || is_lines_by_name => Format::JsonLines,
        Some(b'{') if head.trim_ascii_end().contains(&b'\n') => Format::JsonDocument,
        None | Some(b'{') => Format::JsonLines,
        _ if extension == "json" => Format::JsonLines,
        _ => Format::Delimited,
    }
}

/// The start of a stream, and the whole stream again.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Shows every byte that is read to a function.
struct Watched<Watcher>(Stream, Watcher);

impl<Watcher: FnMut(&[u8])> Read for Watched<Watcher> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1(&buffer[..*count]))
    }
}

/// Fails once more than `most` has been read of one record.
struct Bounded<Source> {
    source: Source,
    /// Set to zero at the end of each record.
    unfinished: Rc<Cell<u64>>,
    most: u64,
}

impl<Source: Read> Read for Bounded<Source> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unfinished.get() > self.most {
            return Err(too_large(self.most));
        }
        self.source.read(buffer).inspect(|count| self.unfinished.update(|read| read + *count as u64))
    }
}

fn too_large(most: u64) -> io::Error {
    io::Error::other(format!("a record is larger than {} MiB in memory; split it, or close its quote", most >> 20))
}

fn json_lines(stream: Stream, emit: &mut Emit<'_>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut first_line = 1;
    loop {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES * 3 / 4);
        stream.by_ref().take(CHUNK_BYTES as u64 / 2).read_to_end(&mut bytes)?;
        if stream.by_ref().take(LARGEST_RECORD).read_until(b'\n', &mut bytes)? as u64 == LARGEST_RECORD {
            return Err(too_large(LARGEST_RECORD));
        }
        let lines = memchr::memchr_iter(b'\n', &bytes).count() as u64;
        if bytes.is_empty() || !emit(Records::JsonLines { first_line, bytes }) {
            return Ok(());
        }
        first_line += lines;
    }
}

fn session_file(mut session: SessionFile, format: Format, stream: Stream, emit: &mut Emit<'_>) -> io::Result<()> {
    let mut last_line = 0;
    let mut convert = |records| {
        let entries = match &records {
            Records::JsonLines { first_line, bytes } => {
                (*first_line..).zip(bytes.split(|byte| *byte == b'\n')).collect()
            }
            Records::Json(values) => values.iter().map(|(number, value)| (*number, value.as_slice())).collect(),
            _ => Vec::new(),
        };
        let mut flat = Vec::new();
        for (line, entry) in entries.into_iter().filter(|(_, entry)| !entry.trim_ascii().is_empty()) {
            flat.extend(session.read(entry).into_iter().map(|record| (line, record)));
            last_line = line;
        }
        emit(Records::Session(flat))
    };
    if format == Format::JsonDocument {
        json_document(stream, &mut convert)
    } else {
        json_lines(stream, &mut convert)
    }?;
    emit(Records::Session(session.finish().into_iter().map(|record| (last_line, record)).collect()));
    Ok(())
}

/// Gathers numbered records into chunks.
struct Batcher<'a, 'b> {
    emit: &'a mut Emit<'b>,
    wrap: fn(Vec<(u64, Vec<u8>)>) -> Records,
    records: Vec<(u64, Vec<u8>)>,
    bytes: usize,
    count: u64,
    is_wanted: bool,
    unfinished: Rc<Cell<u64>>,
}

impl<'a, 'b> Batcher<'a, 'b> {
    fn new(emit: &'a mut Emit<'b>, wrap: fn(Vec<(u64, Vec<u8>)>) -> Records) -> Self {
        Self { emit, wrap, records: Vec::new(), bytes: 0, count: 0, is_wanted: true, unfinished: Rc::default() }
    }

    fn push(&mut self, record: Vec<u8>) {
        (self.bytes, self.count) = (self.bytes + record.len().max(LEAST_RECORD_BYTES), self.count + 1);
        self.records.push((self.count, record));
        self.unfinished.set(0);
        if self.bytes >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.bytes = 0;
        self.is_wanted = self.is_wanted && (self.emit)((self.wrap)(std::mem::take(&mut self.records)));
    }
}

/// Takes an array's elements one at a time, so that the array may be of any size.
impl<'de> Visitor<'de> for &mut Batcher<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array of records")
    }

    fn visit_seq<Elements: SeqAccess<'de>>(self, mut elements: Elements) -> std::result::Result<(), Elements::Error> {
        while self.is_wanted
            && let Some(element) = elements.next_element::<Box<RawValue>>()?
        {
            self.push(element.get().into());
        }
        Ok(())
    }
}

fn json_document(stream: Stream, emit: &mut Emit<'_>) -> io::Result<()> {
    let mut batcher = Batcher::new(emit, Records::Json);
    let mut stream =
        BufReader::new(Bounded { source: stream, unfinished: batcher.unfinished.clone(), most: LARGEST_RECORD });
    while let Some(&next) = stream.fill_buf()?.first().filter(|_| batcher.is_wanted) {
        let mut parser = serde_json::Deserializer::from_reader(&mut stream);
        let parsed = match next {
            b'[' => parser.deserialize_seq(&mut batcher),
            _ if next.is_ascii_whitespace() => {
                stream.consume(1);
                continue;
            }
            _ => Box::<RawValue>::deserialize(&mut parser).map(|value| batcher.push(value.get().into())),
        };
        if let Some(error) = parsed.err().filter(|_| batcher.is_wanted) {
            if error.is_io() {
                return Err(error.into());
            }
            return Err(io::Error::other(format!(
                "the JSON is broken after record {} ({error}); mend it there",
                batcher.count
            )));
        }
    }
    batcher.flush();
    Ok(())
}

/// A request is a run of length-prefixed resources, each a request in itself. The Collector's file exporter puts a
/// four-byte length before each request.
fn protobuf(stream: Stream, emit: &mut Emit<'_>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut batcher = Batcher::new(emit, Records::Protobuf);
    let mut position = 0;
    while let Some(&next) = stream.fill_buf()?.first().filter(|_| batcher.is_wanted) {
        let mut record = Vec::new();
        let length = if next == b'\n' {
            while (record.len() < 2 || record.last() >= Some(&0x80))
                && record.len() < 11
                && stream.by_ref().take(1).read_to_end(&mut record)? == 1
            {}
            prost::decode_length_delimiter(&record[1..]).map_or(LARGEST_RECORD, |length| length as u64)
        } else if next < 4 {
            let mut length = [0; 4];
            stream.read_exact(&mut length)?;
            if length == [0; 4] {
                return Err(io::Error::other(format!(
                    "it has zeros in place of a record after {position} bytes, as a crash can leave; cut it to that length"
                )));
            }
            position += 4;
            u32::from_be_bytes(length).into()
        } else {
            // Not OTLP: the rest becomes one reject.
            LARGEST_RECORD
        };
        if stream.by_ref().take(length.min(LARGEST_RECORD)).read_to_end(&mut record)? as u64 == LARGEST_RECORD {
            return Err(too_large(LARGEST_RECORD));
        }
        position += record.len();
        batcher.push(record);
    }
    batcher.flush();
    Ok(())
}

fn delimited(stream: Stream, header: &tracelake_decode::Header, emit: &mut Emit<'_>) -> io::Result<()> {
    // The last byte of all, and the last that is no line break.
    let tail = Rc::new(Cell::new((b'\n', b'\n')));
    let watcher = tail.clone();
    let unfinished = Rc::new(Cell::new(0));
    let row_size = unfinished.clone();
    let watch = move |bytes: &[u8]| {
        if row_size.get() > CHUNK_BYTES as u64 {
            let cells = bytes.iter().filter(|byte| b",;\t|".contains(byte)).count() as u64;
            row_size.update(|size| size + BYTES_FOR_A_CELL * cells);
        }
        let (last, last_visible) = watcher.get();
        watcher.set((
            bytes.last().copied().unwrap_or(last),
            bytes.trim_ascii_end().last().copied().unwrap_or(last_visible),
        ));
    };
    let mut reader =
        header.reader(Bounded { source: Watched(stream, watch), unfinished: unfinished.clone(), most: LARGEST_ROW });
    let mut rows = Vec::new();
    let mut bytes = 0;
    for row in reader.byte_records().skip(header.rows_before_data) {
        let row = row?;
        unfinished.set(0);
        if bytes >= CHUNK_BYTES / 4 {
            bytes = 0;
            if !emit(Records::Delimited { rows: std::mem::take(&mut rows), is_cut_short: false }) {
                return Ok(());
            }
        }
        bytes += row.as_slice().len() + row.len();
        rows.push((row.position().map_or(0, csv::Position::line), row));
    }
    let (last, last_visible) = tail.get();
    // A quote that is never closed makes one cell of the rest of the file.
    let ends_within_quotes =
        rows.last().and_then(|(_, row)| row.iter().next_back()).is_some_and(|cell| cell.contains(&b'\n'));
    emit(Records::Delimited {
        rows,
        is_cut_short: last_visible != b'"' && (ends_within_quotes || !matches!(last, b'\n' | b'\r')),
    });
    Ok(())
}

/// Rows are read as the JSON that they would be, so that one mapping serves both. Parquet is read from its end, so
/// the stream is first copied to a temporary file.
fn parquet(mut stream: Stream, emit: &mut Emit<'_>) -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind()?;
    let mut first_line = 1;
    for batch in ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(2048).build()? {
        let batch = batch.map_err(io::Error::other)?;
        let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
        writer.write(&batch).map_err(io::Error::other)?;
        if !emit(Records::JsonLines { first_line, bytes: writer.into_inner() }) {
            break;
        }
        first_line += batch.num_rows() as u64;
    }
    Ok(())
}
