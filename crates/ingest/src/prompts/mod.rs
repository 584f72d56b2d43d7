//! Gives each prompt of a coding agent one trace, however it is reported.
//!
//! Codex's log records do not name their prompt, and an agent's session files and its telemetry name one prompt
//! differently. Both need what came earlier, perhaps to another server, so each conversation has a note in the lake.

mod conversation;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::{Account, Row, Span, Text, TextColumn};
use tracelake_store::{Lake, Result, conversations};

use self::conversation::Conversation;

const NOTES_AT_ONCE: usize = 16;

/// Any other program's spans come back as they are. The notes are written before the spans, so a retry agrees with them.
pub(crate) async fn place(lake: &Lake, batch: RecordBatch) -> Result<RecordBatch> {
    let scopes = batch.column_by_name("scope").and_then(|scopes| TextColumn::of(scopes));
    if scopes.into_iter().flat_map(TextColumn::iter).all(|scope| Account::of(scope).is_none()) {
        return Ok(batch);
    }
    let mut spans = Span::from_batch(&batch)?;
    let mut conversations = BTreeMap::<Text, Vec<&mut Span>>::new();
    for span in spans.iter_mut().filter(|span| Account::of(span.scope.as_deref()).is_some()) {
        if let Some(session) = &span.session_id {
            conversations.entry(session.clone()).or_default().push(span);
        }
    }
    let placings: Vec<_> = conversations.into_iter().map(|(session, spans)| place_in(lake, session, spans)).collect();
    futures::stream::iter(placings).buffer_unordered(NOTES_AT_ONCE).try_collect::<()>().await?;
    Ok(Span::to_batch(&spans))
}

async fn place_in(lake: &Lake, session: Text, mut spans: Vec<&mut Span>) -> Result<()> {
    let stored = conversations::read(lake, &session).await?;
    let mut conversation = Conversation(stored.clone());
    conversation.place(&mut spans);
    if conversation.0 != stored {
        conversations::write(lake, &session, &conversation.0).await?;
    }
    Ok(())
}
