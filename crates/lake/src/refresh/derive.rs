//! Assembles traces from their stored spans and scores.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tracelake_assemble::Assembled;
use tracelake_model::{Score, Span, Time};

use super::Refresher;
use super::cache::{TraceKey, TraceSet, Traced};
use super::gather::{Gathered, Plan};
use super::scores::{ByResponse, verdicts_on};
use crate::DataFile;
use crate::error::Result;

/// The files to look for traces in.
pub(crate) struct Facts {
    pub(crate) spans: Vec<Arc<DataFile>>,
    pub(crate) scores: Vec<Arc<DataFile>>,
}

impl Refresher {
    /// Hands over each of the traces that is a task. `watermark` gives the time that its silence is measured up to.
    pub(crate) async fn derive(
        &mut self,
        facts: &Facts,
        traces: &TraceSet,
        watermark: impl Fn(TraceKey) -> Time,
        mut take: impl AsyncFnMut(Assembled) -> Result<()>,
    ) -> Result<()> {
        let by_response = ByResponse::read(&mut self.cache, &self.lake.scores, &facts.scores).await?;
        let (most_held, most_spans) = (self.settings.most_spans_held, self.settings.most_spans_in_a_trace);
        let plan = Plan::new(&mut self.cache, &self.lake.spans, &facts.spans, traces, most_held, most_spans).await?;
        for mut pass in plan.passes::<Span>() {
            let verdicts = verdicts_on(&mut self.cache, &self.lake.scores, &facts.scores, &pass.keys).await?;
            let describe = |trace: Gathered<Span>| {
                let scores: Vec<Score> =
                    verdicts.of(&trace.rows[0].trace_id).into_iter().chain(by_response.of(&trace.rows)).collect();
                (watermark(trace.rows[0].key()), scores, trace)
            };
            // Some traces are assembled on another thread while the next are read.
            let mut in_flight: Option<JoinHandle<Vec<Assembled>>> = None;
            loop {
                let traces = pass.next(&mut self.cache, &self.lake.spans).await?;
                let assembled = match in_flight.take() {
                    Some(assembling) => assembling.await?,
                    None => Vec::new(),
                };
                in_flight = traces.map(|traces| {
                    let (traces, assembler): (Vec<_>, _) =
                        (traces.into_iter().map(describe).collect(), self.assembler.clone());
                    tokio::task::spawn_blocking(move || {
                        let mut assembler = assembler.lock();
                        let assemble =
                            |(watermark, scores, trace): (Time, Vec<Score>, Gathered<Span>)| match trace.is_whole {
                                true => assembler.assemble(trace.rows, &scores, watermark),
                                false => assembler.assemble_part(trace.rows, &scores),
                            };
                        traces.into_iter().filter_map(assemble).collect()
                    })
                });
                for assembled in assembled {
                    take(assembled).await?;
                }
                if in_flight.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }
}
