//! Masks what is already stored.

use futures::FutureExt;
use futures::future::BoxFuture;
use tracelake_mask::{Maskable, Masker};
use tracelake_model::{Alert, AuditEntry, Call, Reject, Row, ScheduledResult, Score, Span, Task, VerdictRecord};
use tracelake_store::{Choice, DataFile, Rewrite, Snapshot, Table};

use super::affected::Affected;
use super::erasure::{Eraser, Erasure, count};
use crate::error::Result;

struct Masking<'a, R> {
    table: &'a Table,
    columns: Vec<&'static str>,
    has_a_secret: Box<dyn Fn(&R) -> bool + Sync + 'a>,
    mask: Box<dyn Fn(&mut R) + Sync + 'a>,
}

fn masking<'a, R: Row + Maskable + Clone>(table: &'a Table, masker: &'a Masker) -> Box<dyn Erasure + 'a> {
    Box::new(Masking {
        table,
        columns: R::COLUMNS.iter().map(|(name, _)| *name).collect(),
        has_a_secret: Box::new(|row: &R| row.clone().mask(masker)),
        mask: Box::new(|row: &mut R| {
            row.mask(masker);
        }),
    })
}

impl<R> Masking<'_, R> {
    fn choice(&self) -> Choice<'_, R> {
        Choice { columns: &self.columns, includes: &self.has_a_secret }
    }
}

impl<R: Row> Erasure for Masking<'_, R> {
    fn table(&self) -> &Table {
        self.table
    }

    fn count<'a>(&'a self, file: &'a DataFile) -> BoxFuture<'a, tracelake_store::Result<u64>> {
        async { self.choice().count(self.table, file).await }.boxed()
    }

    fn rewrite<'a>(&'a self, snapshot: &'a Snapshot) -> BoxFuture<'a, tracelake_store::Result<Rewrite>> {
        async { self.choice().rewrite(self.table, snapshot.files(), Some(&self.mask)).await }.boxed()
    }
}

impl Eraser {
    /// If it fails, call it again.
    pub async fn mask(&mut self, masker: &Masker, is_dry_run: bool) -> Result<Affected> {
        let lake = self.lake.clone();
        let erasures = [
            masking::<Span>(&lake.spans, masker),
            masking::<Score>(&lake.scores, masker),
            masking::<Reject>(&lake.rejects, masker),
            masking::<Call>(&lake.calls, masker),
            masking::<Task>(&lake.tasks, masker),
            masking::<Alert>(&lake.alerts, masker),
            masking::<ScheduledResult>(&lake.results, masker),
            masking::<VerdictRecord>(&lake.verdicts, masker),
            masking::<AuditEntry>(&lake.audit, masker),
        ];
        if is_dry_run { count(&erasures).await } else { self.erase_for_good(&erasures).await }
    }
}
