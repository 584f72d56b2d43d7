use std::sync::PoisonError;

use tracelake_mask::{Labels, Maskable, Masker};
use tracelake_model::{Reject, Score, Span, Time};

use crate::dialect::Vocabulary;
use crate::export::{self, Exported, envelope};
use crate::flat::{FlatReader, Habits, Header, JsonRow, RowError, Shapes};
use crate::limits::{LARGEST_MESSAGE, charge, is_overdrawn, require, with_allowance};
use crate::otlp::wire::List;
use crate::text::digest_input;
use crate::{Cause, Mapping, Refusal, Scale, Settings, SettingsError, otlp};

/// A reject's reason, and how it was read.
const REJECT_TEXT_BYTES: usize = 512;
/// What a byte of an export is charged for being parsed whole.
const TREE_BYTES_FOR_A_BYTE: usize = 3;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Decodes the records of one file or topic. Threads may share it.
pub struct Decoder {
    pub(crate) vocabulary: Vocabulary,
    pub(crate) flat: FlatReader,
    /// `None` if text is kept.
    pub(crate) only_labels: Option<Labels>,
    masker: Masker,
    pub(crate) scale: Option<Scale>,
}

/// How a record arrived.
#[derive(Debug, Clone, Copy, Default)]
pub struct Receipt<'a> {
    pub received_at: Time,
    /// Names a Kafka record for good. Missing ids derive from it; without it they derive from the row's content.
    pub position: Option<&'a str>,
    /// Stands in for the time of a flat record that has none.
    pub sent_at: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Decoded {
    pub spans: Vec<Span>,
    pub scores: Vec<Score>,
    pub refusals: Vec<Refusal>,
    /// OTLP log records that are neither evaluations nor a known agent's work, and so have no table.
    pub ignored_logs: usize,
    /// Rows that the mapping leaves out.
    pub skipped_rows: usize,
    /// A hash of each row of a file that has neither an id nor a time.
    pub nameless_rows: Vec<u64>,
    /// Those of the flat records so far. They are kept here since threads share a decoder, and not its output.
    pub(crate) shapes: Shapes,
}

impl Decoded {
    pub(crate) fn extent(&self) -> [usize; 4] {
        [self.spans.len(), self.scores.len(), self.refusals.len(), self.ignored_logs]
    }

    pub(crate) fn cut_back(&mut self, [spans, scores, refusals, ignored_logs]: [usize; 4]) {
        self.spans.truncate(spans);
        self.scores.truncate(scores);
        self.refusals.truncate(refusals);
        self.ignored_logs = ignored_logs;
    }
}

impl Decoder {
    pub fn new(settings: &Settings, mapping: &Mapping) -> Result<Self, SettingsError> {
        Ok(Self {
            vocabulary: Vocabulary::new(&settings.attributes, &mapping.set)?,
            flat: FlatReader::new(mapping, settings.only_labels())?,
            only_labels: settings.only_labels(),
            masker: settings.mask.clone(),
            scale: mapping.scale,
        })
    }

    /// Goes on from what these habits have shown, and forgets what it has assumed.
    pub fn adopt(&self, habits: &Habits) {
        let mut shown = Habits::default();
        shown.add(habits);
        *self.flat.habits.write().unwrap_or_else(PoisonError::into_inner) = shown;
    }

    pub fn habits(&self) -> Habits {
        self.flat.habits.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Rows with neither an id nor a time are the same task in two files only if the files have the same series.
    pub fn in_series(mut self, series: u32) -> Self {
        self.flat.series = series;
        self
    }

    /// Decodes a message in any encoding: OTLP protobuf, or one or more OTLP or flat JSON values.
    pub fn message(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        if bytes.len() > LARGEST_MESSAGE {
            let advice = format!("the record is over the limit of {} MiB; send smaller batches", LARGEST_MESSAGE >> 20);
            return self.within_limits(bytes, out, |out| self.refuse(Cause::TooLarge.because(advice), bytes, out));
        }
        self.within_limits(bytes, out, |out| self.read_message(bytes, receipt, out));
    }

    /// Refuses a record that the caller could not bring into any of those encodings.
    pub fn unreadable(&self, bytes: &[u8], reason: String, out: &mut Decoded) {
        self.within_limits(bytes, out, |out| self.refuse(Cause::Malformed.because(reason), bytes, out));
    }

    pub fn protobuf(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        self.within_limits(bytes, out, |out| otlp::decode_protobuf(self, bytes, receipt, out));
    }

    /// Decodes an OTLP JSON request.
    pub fn otlp_json(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        self.within_limits(bytes, out, |out| self.read_otlp_json(bytes, receipt, out));
    }

    /// Decodes one JSON value: an OTLP request, a flat record, or an array of them.
    pub fn json(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        self.within_limits(bytes, out, |out| self.read_json(bytes, receipt, out));
    }

    fn within_limits(&self, bytes: &[u8], out: &mut Decoded, decode: impl FnOnce(&mut Decoded)) {
        let before = out.extent();
        if let Err(refusal) = with_allowance(bytes.len(), || decode(out)) {
            out.cut_back(before);
            self.refuse(refusal, bytes, out);
        }
        self.mask_since(before, out);
    }

    /// Nothing leaves the decoder without passing through here.
    fn mask_since(&self, [spans, scores, refusals, _]: [usize; 4], out: &mut Decoded) {
        self.masker.spans(&mut out.spans[spans..]);
        out.spans[spans..].iter_mut().for_each(digest_input);
        for score in &mut out.scores[scores..] {
            score.mask(&self.masker);
        }
        for Refusal { reason, raw, .. } in &mut out.refusals[refusals..] {
            if let Some(masked) = self.masker.text(reason) {
                *reason = masked;
            }
            if let Some(raw) = raw {
                self.masker.record(raw);
            }
        }
    }

    pub(crate) fn keeps_text(&self) -> bool {
        self.only_labels.is_none()
    }

    fn read_message(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
        let opens_as_json = matches!(text.first(), Some(b'{' | b'['));
        // A protobuf request opens with a newline and a length, which may be the code of `{` or `[`.
        if !opens_as_json || (bytes.starts_with(b"\n") && otlp::is_protobuf_request(bytes)) {
            return otlp::decode_protobuf(self, bytes, receipt, out);
        }
        if !text.contains(&b'\n') || serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok() {
            return self.read_json(text, receipt, out);
        }
        let lines = || text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        if !lines().any(|line| line.starts_with(b"{") && line.trim_ascii().ends_with(b"}")) {
            return self.read_json(text, receipt, out);
        }
        for (index, line) in lines().enumerate().take_while(|_| !is_overdrawn()) {
            self.json_part(line, index, receipt, out);
        }
    }

    /// An object with other members and none of OTLP's is refused, since it is far more likely a record sent to the
    /// wrong place than an empty request.
    fn read_otlp_json(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
        let is_foreign = |row: JsonRow<'_>| row.keys().next().is_some() && !row.keys().any(otlp::is_request_key);
        if !otlp::opens_as_json_request(bytes)
            && (bytes.starts_with(b"[") || JsonRow::parse(bytes).is_ok_and(is_foreign))
        {
            let advice = "not an OTLP request, which has `resourceSpans` or `resourceLogs`; send flat records to /api/v1/records";
            return self.refuse(Cause::Unrecognised.because(advice), bytes, out);
        }
        otlp::decode_json(self, bytes, receipt, out);
    }

    fn read_json(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
        if !bytes.starts_with(b"[") {
            return self.json_object(bytes, receipt, out);
        }
        match serde_json::from_slice::<List<&serde_json::value::RawValue>>(bytes) {
            Ok(elements) => {
                for (index, element) in elements.0.iter().enumerate().take_while(|_| !is_overdrawn()) {
                    self.json_part(element.get().as_bytes(), index, receipt, out);
                }
            }
            Err(error) => self.refuse(malformed_json(&error), bytes, out),
        }
    }

    /// Decodes one row of a CSV or TSV file. `is_terminated` says whether a line break followed it.
    pub fn delimited(
        &self,
        header: &Header,
        row: &csv::ByteRecord,
        is_terminated: bool,
        receipt: Receipt<'_>,
        out: &mut Decoded,
    ) {
        let before = out.extent();
        if let Err(refusal) = self.flat.read_delimited(header, row, is_terminated, receipt, out) {
            let line = header.write(row);
            self.refuse(refusal, if is_terminated { &line } else { line.trim_ascii_end() }, out);
        }
        self.mask_since(before, out);
    }

    /// Finds the delimiter and the header row at the start of a CSV or TSV file.
    pub fn find_header(&self, start_of_file: &[u8]) -> Result<Header, SettingsError> {
        self.flat.find_header(start_of_file)
    }

    /// Fails if flat records were read and a mapped column was in none of them, which is most likely a misspelling.
    pub fn check_mapping_was_used(&self) -> Result<(), SettingsError> {
        self.flat.check_mapping_was_used()
    }

    fn json_part(&self, bytes: &[u8], index: usize, receipt: Receipt<'_>, out: &mut Decoded) {
        let position = receipt.position.map(|position| format!("{position}#{index}"));
        self.json_object(bytes.trim_ascii(), Receipt { position: position.as_deref(), ..receipt }, out);
    }

    fn json_object(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        let Err(refusal) = self.read_object(bytes, receipt, out) else { return };
        let may_be_envelope = refusal.cause == Cause::Unrecognised && charge(TREE_BYTES_FOR_A_BYTE * bytes.len());
        let Some(records) = may_be_envelope.then(|| envelope::open(bytes)).flatten() else {
            return self.refuse(refusal, bytes, out);
        };
        for (index, record) in records.iter().enumerate().take_while(|_| !is_overdrawn()) {
            let position = receipt.position.map(|position| format!("{position}#{index}"));
            if let Err(refusal) =
                self.read_object(record.as_bytes(), Receipt { position: position.as_deref(), ..receipt }, out)
            {
                self.refuse(refusal, record.as_bytes(), out);
            }
        }
    }

    fn read_object(&self, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) -> Result<(), Refusal> {
        if !otlp::opens_as_json_request(bytes) {
            let row = JsonRow::parse(bytes).map_err(RowError::into_refusal)?;
            if !row.keys().any(otlp::is_request_key) {
                return match export::recognise(&row).filter(|_| !self.flat.is_mapped()) {
                    Some(read) => otlp::all_or_nothing(out, |out| self.read_export(read, bytes, receipt, out)),
                    None => self.flat.read_json(row, receipt, out),
                };
            }
        }
        otlp::decode_json(self, bytes, receipt, out);
        Ok(())
    }

    fn read_export(
        &self,
        read: export::Reader,
        bytes: &[u8],
        receipt: Receipt<'_>,
        out: &mut Decoded,
    ) -> Result<(), Refusal> {
        require(TREE_BYTES_FOR_A_BYTE * bytes.len())?;
        let mut exported = Exported::default();
        read(&serde_json::from_slice(bytes).map_err(|error| malformed_json(&error))?, &mut exported)?;
        for span in &exported.spans {
            require(otlp::add_exported(self, span, receipt, out)?)?;
        }
        for score in exported.scores.iter().map(ToString::to_string) {
            let row = JsonRow::parse(score.as_bytes()).map_err(RowError::into_refusal)?;
            // The spans are sound and stay, so the score is refused by itself.
            if let Err(refusal) = self.flat.read_json(row, receipt, out) {
                self.refuse(refusal, score.as_bytes(), out);
            }
        }
        Ok(())
    }

    /// The bytes of an unreadable record may hold prompt text, so they are kept only where such text is.
    pub(crate) fn refuse(&self, refusal: Refusal, raw: &[u8], out: &mut Decoded) {
        if charge(size_of::<Reject>() + REJECT_TEXT_BYTES + raw.len()) {
            out.refusals.push(Refusal { raw: self.keeps_text().then(|| raw.to_vec()), ..refusal });
        }
    }
}

pub(crate) fn malformed_json(error: &serde_json::Error) -> Refusal {
    let advice = if error.is_eof() { "it was cut short" } else { "send one JSON object, in UTF-8, for each record" };
    Cause::Malformed.because(format!("not a valid JSON record ({error}): {advice}"))
}
