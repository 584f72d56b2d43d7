use serde_json::json;
use tracelake_assemble::Rules;
use tracelake_derive::{RefreshSettings, Refresher, UpkeepSettings, rebuild};
use tracelake_store::Commit;

use crate::compare::assert_close;
use crate::messages::batch;
use crate::visible;
use crate::world::World;

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_with_too_many_spans_is_sealed_as_a_lower_bound_and_copies_do_not_count() {
    let trace = |name: &str, calls: u32| {
        let call =
            |id| json!({ "trace_id": name, "span_id": id, "parent_span_id": "root", "kind": "llm", "cost_usd": 1 });
        [json!({ "trace_id": name, "span_id": "root", "kind": "agent" })]
            .into_iter()
            .chain((0..calls).map(call))
            .collect::<Vec<_>>()
    };
    let records = [trace("copied", 9), trace("copied", 9), trace("huge", 10)].concat();
    let messages: Vec<_> = records.iter().map(|record| record.to_string().into_bytes()).collect();
    let lake = World::new().start().await;
    assert_eq!(batch(&messages, None, messages.len()).commit(&lake).await.unwrap(), Commit::Landed);
    // The tasks are first derived whole, so that the rebuild has rows to replace.
    Refresher::new(&lake, Rules::default(), RefreshSettings::default()).refresh(true).await.unwrap().unwrap();
    let settings = RefreshSettings { most_spans_in_a_trace: 10, ..RefreshSettings::default() };
    let mut refresher = Refresher::new(&lake, Rules::default(), settings);
    for _ in 0..2 {
        rebuild(&mut refresher, &UpkeepSettings::default()).await.unwrap();
        assert_close(
            visible::tasks(&lake).await,
            json!([
                { "cost_usd": 9.0, "unpriced_calls": 0, "success": true, "error_type": null, "is_sealed": false },
                { "cost_usd": 9.0, "unpriced_calls": 1, "success": null, "error_type": "too_many_spans", "is_sealed": true }
            ]),
        );
    }
}
