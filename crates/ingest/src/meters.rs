//! What has been stored, for `/metrics`.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Summary;

type Labels = [(&'static str, &'static str); 1];

/// Clones count together, each under the name of its source.
#[derive(Clone)]
pub struct Meters {
    labels: Labels,
    counts: [Family<Labels, Counter>; 3],
    commit_seconds: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Meters {
    pub(crate) fn new(source: &'static str) -> Self {
        let histogram = || Histogram::new(exponential_buckets(0.005, 2.0, 12));
        Self {
            labels: [("source", source)],
            counts: Default::default(),
            commit_seconds: Family::new_with_constructor(histogram),
        }
        .for_source(source)
    }

    pub(crate) fn for_source(&self, source: &'static str) -> Self {
        let labels = [("source", source)];
        // A counter that appears only once it has counted would hide its first rise.
        self.counts.iter().for_each(|count| drop(count.get_or_create(&labels)));
        Self { labels, ..self.clone() }
    }

    pub fn register(&self, registry: &mut Registry) {
        let names = [
            ("spans", "Spans stored by this process"),
            ("scores", "Scores stored by this process"),
            ("rejects", "Records that could not be read"),
        ];
        names.iter().zip(&self.counts).for_each(|((name, help), count)| registry.register(*name, *help, count.clone()));
        registry.register(
            "commit_seconds",
            "The time that a batch took to become durable",
            self.commit_seconds.clone(),
        );
    }

    pub(crate) fn count(&self, stored: &Summary, took: Duration) {
        for (count, more) in self.counts.iter().zip([stored.spans, stored.scores, stored.rejects]) {
            count.get_or_create(&self.labels).inc_by(more);
        }
        self.commit_seconds.get_or_create(&self.labels).observe(took.as_secs_f64());
    }
}
