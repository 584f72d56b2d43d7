-- The hosts and tools that tasks call, and success and cost with and without each.
--
-- Where `evidence` is association, tasks chose for themselves whether to use it: harder tasks call more tools, so a
-- difference does not show what the dependency causes. Only runs that were assigned a mode show that. Give their root
-- span the attribute `ablation`: `all` (every tool), `none`, or `one` with the tool's name in `ablation_tool`. Rows of
-- ablation compare each of `one` and `all` with `none`. Runs under `none` or `one` are in no row of association.
--
-- Hosts come from the usual OpenTelemetry attributes, and from a `url` among a tool's arguments. Only the host is shown.
-- Traces do not say which tools leave the process, so all are listed but those named here.
--
-- param local_tools text: tools to leave out, separated by commas

WITH runs AS (
    SELECT {by} trace_id, weight, session_id, start_time, outcome() AS outcome, known_usd(cost_usd, unpriced_calls) AS usd,
        lower(attributes ->> 'ablation') AS mode, attributes ->> 'ablation_tool' AS given_tool
    FROM tasks
    WHERE state <> 'running'
),

addresses AS (
    SELECT trace_id, coalesce(
        attributes ->> 'server.address', attributes ->> 'url.full', attributes ->> 'http.url', attributes ->> 'net.peer.name',
        attributes ->> 'http.host', CASE WHEN kind = 'tool' THEN input ->> 'url' END
    ) AS address
    FROM all_spans
    -- A server span's address is its own.
    WHERE coalesce(lower(otlp ->> 'kind'), '') NOT LIKE '%server'
),

used AS (
    SELECT trace_id, 'host' AS kind,
        lower(regexp_replace(address, '^(?:[A-Za-z][\w+.-]*://)?(?:[^/?#]*@)?(\[[^\]]*\]|[^/:?#]*)(?s:.*)$', '\1')) AS name
    FROM addresses
    WHERE address IS NOT NULL
    UNION
    SELECT trace_id, 'tool', tool
    FROM calls
    WHERE kind = 'tool' AND NOT array_has(string_to_array(replace(coalesce($local_tools, ''), ', ', ','), ','), tool)
),

-- Every run of a group stands once beside each dependency that the group used.
observed AS (
    SELECT *, dense_rank() OVER (ORDER BY {by} 'all') AS peers FROM runs WHERE mode IS NULL OR mode NOT IN ('none', 'one')
),

dependencies AS (
    SELECT DISTINCT peers, kind, name FROM used JOIN observed USING (trace_id) WHERE name <> ''
),

assigned AS (
    SELECT *, dense_rank() OVER (ORDER BY {by} 'all') AS peers,
        CASE mode WHEN 'all' THEN '(all tools)' WHEN 'one' THEN coalesce(given_tool, '(unnamed tool)') END AS arm
    FROM runs
    WHERE mode IN ('all', 'none', 'one')
),

sides AS (
    SELECT {by} 'association' AS evidence, dependencies.kind, dependencies.name, used.name IS NOT NULL AS is_with, outcome, session_id, start_time, usd, weight
    FROM observed
        JOIN dependencies USING (peers)
        LEFT JOIN used ON used.trace_id = observed.trace_id AND used.kind = dependencies.kind AND used.name = dependencies.name
    UNION ALL
    SELECT {by} 'ablation', 'tool', arms.name, mode <> 'none', outcome, session_id, start_time, usd, weight
    FROM assigned JOIN (SELECT DISTINCT peers, arm AS name FROM assigned WHERE arm IS NOT NULL) AS arms USING (peers)
    WHERE mode = 'none' OR arm = arms.name
),

sums AS (
    SELECT {by} kind, name, evidence,
        weighted_count(is_with, weight) AS tasks_with,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE is_with)) AS users,
        weighted_avg(CASE WHEN is_with THEN usd END, weight) AS mean_usd_with,
        weighted_count(NOT is_with, weight) AS tasks_without,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE NOT is_with)) AS rest,
        weighted_avg(CASE WHEN NOT is_with THEN usd END, weight) AS mean_usd_without
    FROM sides
    GROUP BY ALL
)

SELECT {by} kind, name, evidence,
    tasks_with, users['rate'] AS success_with, users['low'] AS with_low, users['high'] AS with_high, mean_usd_with,
    tasks_without, rest['rate'] AS success_without, rest['low'] AS without_low, rest['high'] AS without_high, mean_usd_without,
    users['basis'] AS basis_with, rest['basis'] AS basis_without
FROM sums
ORDER BY {by} evidence, tasks_with DESC, kind, name
