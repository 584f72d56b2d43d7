//! Shapes of query that are easy to get wrong when each partition is a task of its own.

use super::{Cluster, RUNS_HERE};
use crate::support::Sandbox;

const ON_THE_CLUSTER: &[&str] = &[
    "SELECT trace_id, cost_usd FROM tasks ORDER BY start_time DESC, trace_id",
    "SELECT trace_id FROM tasks ORDER BY trace_id LIMIT 7 OFFSET 3",
    "SELECT count(*) AS n FROM (SELECT * FROM spans LIMIT 11)",
    "SELECT count(*) AS n FROM (SELECT * FROM tasks JOIN calls USING (trace_id) LIMIT 5)",
    "SELECT count(*) AS n FROM (SELECT * FROM prices LIMIT 3), tasks",
    "SELECT json_as_text(attributes, 'tenant') AS tenant, attributes ->> 'n' AS n, sum(json_get_int(attributes, 'n')) AS total,
        count(*) FILTER (WHERE json_contains(attributes, 'tenant')) AS known FROM tasks GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT count(*) AS n FROM tasks WHERE trace_id NOT IN (SELECT trace_id FROM calls WHERE tool IS NOT NULL)",
    "SELECT count(*) AS n FROM tasks WHERE agent NOT IN (SELECT tool FROM calls)",
    "SELECT count(*) AS n FROM tasks WHERE cost_usd > (SELECT avg(cost_usd) FROM tasks)",
    "SELECT agent, sum(cost_usd / (SELECT sum(cost_usd) FROM tasks WHERE spans > (SELECT min(spans) FROM tasks))) AS share,
        (SELECT agent FROM tasks WHERE spans < 0) AS nobody FROM tasks GROUP BY agent HAVING count(*) > (SELECT count(*) FROM scores) ORDER BY 1",
    "SELECT count(*) AS n FROM tasks t WHERE cost_usd > (SELECT avg(cost_usd) FROM tasks peers WHERE peers.agent = t.agent)",
    "SELECT count(*) AS n FROM tasks t WHERE NOT EXISTS (SELECT 1 FROM scores s WHERE s.trace_id = t.trace_id)",
    "SELECT least, count(trace_id) AS n, count(*) AS joined FROM (VALUES (0.0), (0.05), (1e9)) AS bounds(least)
        LEFT JOIN tasks ON cost_usd > least GROUP BY least ORDER BY least",
    "SELECT count(*) AS n, count(least) AS met FROM tasks FULL JOIN (VALUES (0.1), (1e9)) AS bounds(least) ON cost_usd > least",
    "SELECT count(*) AS n FROM tasks t WHERE NOT EXISTS (SELECT 1 FROM calls c WHERE c.cost_usd > 3 * t.cost_usd)",
    "SELECT count(*) AS n, count(t.trace_id) AS tasks, count(s.trace_id) AS scores FROM tasks t FULL JOIN scores s ON s.trace_id = t.trace_id AND s.value > 0",
    "SELECT agent, count(DISTINCT session_id) AS sessions, median(cost_usd) AS median, first_value(trace_id ORDER BY start_time DESC, trace_id) AS latest,
        array_agg(DISTINCT task_type ORDER BY task_type) AS types, rate_low(CAST(success AS INT), 1) AS low FROM tasks GROUP BY agent ORDER BY agent",
    "SELECT agent, task_type, count(*) AS n FROM tasks GROUP BY ROLLUP (agent, task_type) ORDER BY 1, 2, 3",
    "SELECT trace_id, row_number() OVER w AS place, sum(cost_usd) OVER w AS so_far FROM tasks WINDOW w AS (PARTITION BY agent ORDER BY trace_id) ORDER BY 1",
    "SELECT date_trunc('day', start_time) AS day, CAST(min(start_time) AS VARCHAR) AS first FROM tasks GROUP BY 1 ORDER BY 1",
    "SELECT agent FROM tasks INTERSECT SELECT agent FROM calls UNION ALL SELECT 'x' ORDER BY 1",
    "SELECT count(*) AS n, count(id) AS ids FROM (SELECT trace_id AS id FROM tasks UNION ALL SELECT cause FROM rejects UNION ALL SELECT NULL)",
];

/// The wire format loses a part of each of these.
const PARTLY_HERE: &[&str] = &[
    "SELECT trace_id, count(*) FILTER (WHERE success) OVER (PARTITION BY agent ORDER BY trace_id) AS wins FROM tasks ORDER BY 1",
    "SELECT trace_id, lag(CASE WHEN success THEN cost_usd END) IGNORE NULLS OVER (ORDER BY trace_id) AS last_win FROM tasks ORDER BY 1 DESC",
    "SELECT trace_id, lag(cost_usd) OVER (ORDER BY trace_id) AS before, lag(cost_usd) OVER (ORDER BY trace_id DESC) AS after FROM tasks ORDER BY 1",
    "WITH RECURSIVE steps(n) AS (SELECT count(*) FROM tasks UNION ALL SELECT n / 4 FROM steps WHERE n > 0) SELECT n FROM steps ORDER BY n DESC",
];

#[test]
fn queries_of_every_shape_give_their_local_rows() {
    let sandbox = Sandbox::new();
    for (seed, day) in [(1, "01"), (2, "03"), (3, "05")] {
        sandbox.sh(&format!("generate --tasks 100 --seed {seed} --start 2026-11-{day} --output {seed}.jsonl")).exits(0);
        sandbox.sh(&format!("ingest {seed}.jsonl")).exits(0);
    }
    let tagged =
        |n: u32| serde_json::json!({ "trace_id": n.to_string(), "success": true, "tenant": "acme", "n": n % 3 });
    sandbox.load(&(0..9).map(tagged).collect::<Vec<_>>());
    let cluster = Cluster::new(&sandbox);

    for (queries, is_partly_here) in [(ON_THE_CLUSTER, false), (PARTLY_HERE, true)] {
        for query in queries {
            let (_, said) = cluster.assert_same(&["sql", query]);
            assert_eq!(said.contains(RUNS_HERE), is_partly_here, "{query}: {said}");
        }
    }
    for (query, mistake) in [
        (
            "SELECT count(*) FROM tasks WHERE cost_usd > (SELECT avg(cost_usd) FROM tasks GROUP BY agent)",
            "more than one row",
        ),
        ("SELECT 1 / (spans - spans) FROM tasks", "failed on an executor"),
    ] {
        sandbox.run(&["sql", query]).exits(1);
        assert_eq!(cluster.run(&["sql", query]).exits(1).says(mistake).out, "");
    }
}
