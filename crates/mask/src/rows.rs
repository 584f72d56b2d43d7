//! Which columns of each table are masked.

use tracelake_model::{Alert, AuditEntry, Call, Reject, ScheduledResult, Score, Span, Task, Text, VerdictRecord};

use crate::masker::{Masker, Reach};

/// No credential that is known by its form is shorter.
const SHORTEST_CREDENTIAL: usize = 20;

pub trait Maskable {
    /// Gives whether anything was masked.
    fn mask(&mut self, masker: &Masker) -> bool;
}

/// Masks the columns of one row, and notes the kinds that it finds.
struct Pass<'a> {
    masker: &'a Masker,
    kinds: Vec<&'a str>,
}

impl<'a> Pass<'a> {
    fn of(masker: &'a Masker) -> Self {
        Self { masker, kinds: Vec::new() }
    }

    fn column(&mut self, text: &mut Text, reach: Reach) {
        if let Some(masked) = self.masker.replace(text.as_bytes(), reach, &mut self.kinds) {
            *text = Text::from_utf8_lossy(&masked);
        }
    }

    fn texts<const N: usize>(mut self, columns: [Option<&mut Text>; N]) -> Self {
        for text in columns.into_iter().flatten() {
            self.column(text, Reach::Everything);
        }
        self
    }

    fn ids<const N: usize>(mut self, columns: [Option<&mut Text>; N]) -> Self {
        for id in columns.into_iter().flatten().filter(|id| id.len() >= SHORTEST_CREDENTIAL) {
            self.column(id, Reach::Credentials);
        }
        self
    }

    fn has_masked(&self) -> bool {
        !self.kinds.is_empty()
    }
}

/// Spans, calls and tasks have these ids alike, so that masking one agrees with deriving it from another.
macro_rules! ids_of {
    ($row:expr) => {
        [&mut $row.user_id, &mut $row.session_id, &mut $row.task_key, &mut $row.error_type].map(Option::as_mut)
    };
}

impl Masker {
    /// The same as masking each. Neighbours mostly share their resource, which is then searched once.
    pub fn spans(&self, spans: &mut [Span]) {
        let mut clean: Option<Text> = None;
        for span in spans {
            let resource = span.resource.take_if(|resource| clean.as_ref() == Some(resource));
            let has_masked = span.mask(self);
            if resource.is_some() {
                span.resource = resource;
            } else if !has_masked {
                clean.clone_from(&span.resource);
            }
        }
    }
}

impl Maskable for Span {
    fn mask(&mut self, masker: &Masker) -> bool {
        let Self { name, input, output, attributes, status_message, content, resource, events, otlp, links, .. } = self;
        let texts = [name, input, output, attributes, status_message, content, resource, events].map(Option::as_mut);
        let pass = Pass::of(masker).texts(texts).ids([otlp.as_mut(), links.as_mut()]).ids(ids_of!(self));
        for kind in &pass.kinds {
            self.warn(&format!("masked_{kind}"));
        }
        pass.has_masked()
    }
}

impl Maskable for Call {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker).ids(ids_of!(self)).has_masked()
    }
}

impl Maskable for Task {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker).texts([self.attributes.as_mut()]).ids(ids_of!(self)).ids([self.traits.as_mut()]).has_masked()
    }
}

impl Maskable for Score {
    fn mask(&mut self, masker: &Masker) -> bool {
        let texts = [self.comment.as_mut(), self.attributes.as_mut()];
        Pass::of(masker).texts(texts).ids([self.session_id.as_mut()]).has_masked()
    }
}

impl Maskable for Reject {
    fn mask(&mut self, masker: &Masker) -> bool {
        let was_in_bytes = self.raw.as_mut().is_some_and(|raw| masker.record(raw));
        Pass::of(masker).texts([Some(&mut self.reason)]).has_masked() || was_in_bytes
    }
}

impl Maskable for Alert {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker)
            .texts([Some(&mut self.summary), self.details.as_mut()])
            .ids([Some(&mut self.labels)])
            .has_masked()
    }
}

impl Maskable for ScheduledResult {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker).texts([self.result.as_mut(), self.error.as_mut()]).has_masked()
    }
}

impl Maskable for VerdictRecord {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker).texts([Some(&mut self.result)]).has_masked()
    }
}

impl Maskable for AuditEntry {
    fn mask(&mut self, masker: &Masker) -> bool {
        Pass::of(masker).texts([self.detail.as_mut()]).has_masked()
    }
}
