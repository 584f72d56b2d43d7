use std::sync::Arc;

use csv::ByteRecord;
use tracelake_decode::{Cause, Decoded, Receipt};
use tracelake_model::{Account, Reject, Time};

use crate::IngestError;
use crate::error::Result;
use crate::source::Source;

pub(super) struct OpenFile {
    pub(super) name: String,
    pub(super) source: Source,
}

impl OpenFile {
    pub(super) fn check_mapping(&self) -> Result<()> {
        self.source
            .decoder
            .check_mapping_was_used()
            .map_err(|error| IngestError::Settings(format!("{}: {error}", self.name)))
    }
}

/// Whole records, of up to about a megabyte together.
pub(super) struct Chunk {
    pub(super) file: Arc<OpenFile>,
    pub(super) records: Records,
}

/// Each record has its line, or its number where the file has no lines.
pub(super) enum Records {
    JsonLines {
        first_line: u64,
        bytes: Vec<u8>,
    },
    Json(Vec<(u64, Vec<u8>)>),
    /// The flat records that were made of a coding agent's session file.
    Session(Vec<(u64, Vec<u8>)>),
    Protobuf(Vec<(u64, Vec<u8>)>),
    Delimited {
        rows: Vec<(u64, ByteRecord)>,
        is_cut_short: bool,
    },
}

impl Chunk {
    /// `after_each` record, it may take what has been decoded so far.
    pub(super) fn decode(
        &self,
        received_at: Time,
        mut after_each: impl FnMut(&mut Decoded),
    ) -> Result<(Decoded, Vec<Reject>)> {
        let OpenFile { name, source } = &*self.file;
        let decoder = &source.decoder;
        let receipt = Receipt { received_at, ..Receipt::default() };
        let mut decoded = Decoded::default();
        let mut rejects = Vec::new();
        let mut record = |line: u64, decode: &dyn Fn(&mut Decoded)| {
            decode(&mut decoded);
            // Storing the rest would leave a file half read under a guess.
            if let Some(refusal) = decoded.refusals.iter().find(|refusal| refusal.cause == Cause::Ambiguous) {
                let problem = format!("{}. Nothing was stored", refusal.reason);
                return Err(IngestError::Input { input: format!("{name}, line {line}"), problem });
            }
            let origin = || Reject { file: Some(name.into()), line: Some(line as i64), ..Reject::default() };
            rejects.extend(source.take_rejects(&mut decoded, receipt, origin));
            after_each(&mut decoded);
            Ok(())
        };
        match &self.records {
            Records::JsonLines { first_line, bytes } => {
                let mut start = 0;
                for (line, end) in (*first_line..).zip(memchr::memchr_iter(b'\n', bytes).chain([bytes.len()])) {
                    let text = bytes[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
                    if !text.is_empty() {
                        record(line, &|out| decoder.json(text, receipt, out))?;
                    }
                }
            }
            Records::Json(values) => {
                values
                    .iter()
                    .try_for_each(|(number, value)| record(*number, &|out| decoder.json(value, receipt, out)))?;
            }
            Records::Session(values) => {
                for (line, value) in values {
                    record(*line, &|out| {
                        let earlier = out.spans.len();
                        decoder.json(value, receipt, out);
                        for span in &mut out.spans[earlier..] {
                            span.scope = Some(Account::SESSION_FILE_SCOPE.into());
                        }
                    })?;
                }
            }
            Records::Protobuf(requests) => {
                requests.iter().try_for_each(|(number, request)| {
                    record(*number, &|out| decoder.protobuf(request, receipt, out))
                })?;
            }
            Records::Delimited { rows, is_cut_short } => {
                for (header, (index, (line, row))) in
                    source.read_with.header.iter().cycle().zip(rows.iter().enumerate())
                {
                    let is_terminated = !is_cut_short || index + 1 < rows.len();
                    record(*line, &|out| decoder.delimited(header, row, is_terminated, receipt, out))?;
                }
            }
        }
        Ok((decoded, rejects))
    }
}
