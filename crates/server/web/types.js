// What the API answers, as far as the dashboard reads it. Only the type checker loads this file.

/**
 * The answer to a GET of each path under `api/v1/`.
 * @typedef {{
 *   alerts: Alert[],
 *   budgets: Pool[],
 *   "budgets/limits": Limit[],
 *   "canary/preview": CanaryReport,
 *   "drift/series": Panel<DriftPoint>,
 *   facets: Panel<Facet>,
 *   doctor: Diagnosis,
 *   judges: Panel<JudgeSpend>,
 *   queries: SavedQuery[],
 *   "tasks/count": Panel<{ tasks: number }>,
 *   [path: `transcripts/${string}`]: Transcript,
 *   "jobs/judge_agreement": Agreement[],
 *   "jobs/failures": FailureGroup[],
 *   "jobs/failure_cases": JsonObject[],
 *   explain: Explanation,
 *   "jobs/review_queue": QueuedTask[],
 *   overview: Overview,
 *   results: Panel<ScheduledRun>,
 *   schema: ColumnDescription[],
 *   status: Status,
 *   tasks: Panel<ListedTask>,
 *   [path: `traces/${string}`]: Trace,
 * }} Answers
 */

/** @typedef {null | boolean | number | string | Json[] | JsonObject} Json */
/** @typedef {{ [key: string]: Json | undefined }} JsonObject */

/**
 * A time in RFC 3339.
 * @typedef {string} Timestamp
 */

/**
 * A time in microseconds since 1970. Only a trace has its times in this form.
 * @typedef {number} Microseconds
 */

/**
 * Rows, with SQL that gives them again.
 * @template Row
 * @typedef {{ rows: Row[], sql: string }} Panel
 */

/**
 * The result of any query. Each row has a value for each column.
 * @typedef {{ columns: string[], rows: Json[][] }} Records
 */

/**
 * @typedef {object} Status
 * @property {Timestamp} now
 * @property {number} lag_seconds
 * @property {number | null} kafka_lag
 * @property {string | null} problem
 * @property {number} firing_alerts
 * @property {boolean} has_tasks
 * @property {Timestamp | null} newest_task
 * @property {string} quick_range An age such as `24h`.
 * @property {Record<string, CanaryRequest>} canaries
 * @property {boolean} may_write
 * @property {string | null} holder
 * @property {string[]} rights
 */

/**
 * A row of `queries/dashboard/facets.sql`.
 * @typedef {object} Facet
 * @property {string} name
 * @property {string} value
 * @property {Timestamp | null} first_start
 * @property {number} all_values
 */

/**
 * @typedef {object} Overview
 * @property {number} step_seconds
 * @property {number} window_seconds
 * @property {Panel<Totals>} totals It has one row, or none if no task matches.
 * @property {Panel<Totals> | null} groups
 * @property {Panel<SeriesPoint>} series
 * @property {Panel<CostBin>} histogram
 */

/**
 * A row of `queries/dashboard/totals.sql`.
 * @typedef {object} Totals
 * @property {string | null} name
 * @property {number} tasks
 * @property {number} running
 * @property {number | null} success_rate
 * @property {number | null} low
 * @property {number | null} high
 * @property {string | null} basis
 * @property {number} rated_tasks
 * @property {number | null} total_usd
 * @property {number | null} cost_per_success_usd
 * @property {number | null} per_success_low
 * @property {number | null} per_success_high
 * @property {number} unpriced_tasks
 * @property {number | null} reasoning_ratio
 * @property {number | null} p95_ms
 * @property {number} groups How many rows there are in all.
 */

/**
 * A row of `queries/dashboard/series.sql`.
 * @typedef {object} SeriesPoint
 * @property {string | null} name
 * @property {Timestamp} time
 * @property {Timestamp} until
 * @property {number} tasks
 * @property {number | null} p95_seconds
 * @property {number | null} reasoning_ratio
 * @property {number | null} success_rate
 * @property {number | null} low
 * @property {number | null} high
 * @property {string | null} basis
 * @property {string | null} judged_by
 * @property {number | null} cost_per_success_usd
 */

/**
 * A row of `queries/cost_histogram.sql`.
 * @typedef {object} CostBin
 * @property {number} from_usd
 * @property {number} to_usd
 * @property {number} tasks
 */

/**
 * What the list of tasks and a trace both say of a task.
 * @typedef {object} TaskSummary
 * @property {string} trace_id
 * @property {string | null} agent
 * @property {string | null} task_type
 * @property {string | null} release
 * @property {string | null} user_id
 * @property {"running" | "finished" | "paused" | "abandoned"} state
 * @property {boolean | null} success
 * @property {string | null} error_type
 * @property {number | null} llm_calls
 * @property {number} tool_calls
 * @property {number | null} duration_ms
 * @property {number | null} cost_usd
 * @property {number} unpriced_calls
 */

/**
 * A row of `queries/dashboard/tasks.sql`.
 * @typedef {TaskSummary & { start_time: Timestamp | null }} ListedTask
 */

/**
 * @typedef {object} TaskDetails
 * @property {Microseconds | null} start_time
 * @property {string | null} task_key
 * @property {string | null} environment
 * @property {string | null} session_id
 * @property {string | null} model
 * @property {"status" | "abandoned" | "field" | "score" | null} success_source
 * @property {number} llm_errors
 * @property {number} tool_errors
 * @property {boolean} is_sealed
 * @property {number | null} time_to_first_token_ms
 */

/** @typedef {TaskSummary & TaskDetails & Usage} Task */

/**
 * @typedef {object} Usage
 * @property {number | null} input_tokens
 * @property {number | null} cache_read_tokens
 * @property {number | null} cache_write_tokens
 * @property {number | null} output_tokens
 * @property {number | null} reasoning_tokens
 */

/** @typedef {Usage & { cost_usd: number | null, price_source: string | null, price_rule: string | null }} Call */

/**
 * @typedef {object} SpanDetails
 * @property {string} trace_id
 * @property {string} span_id
 * @property {string | null} name
 * @property {"other" | "agent" | "llm" | "embedding" | "tool"} kind
 * @property {Microseconds | null} start_time
 * @property {Microseconds | null} end_time
 * @property {"unset" | "ok" | "error"} status
 * @property {string | null} status_message
 * @property {string | null} error_type
 * @property {string | null} agent
 * @property {string | null} model
 * @property {string | null} tool
 * @property {string | null} response_id
 * @property {string | null} input
 * @property {string | null} output
 * @property {string | null} content
 * @property {string | null} attributes This and the next three hold JSON as text.
 * @property {string | null} resource
 * @property {string | null} events
 * @property {string | null} links
 * @property {string | null} warnings
 * @property {number} depth
 * @property {number} copies How many times it was delivered.
 * @property {string} role How it was counted, in words.
 * @property {Call | null} call It is null unless the span was counted.
 */

/** @typedef {SpanDetails & Usage} Span */

/**
 * @typedef {object} Score
 * @property {string | null} span_id
 * @property {string | null} response_id
 * @property {string} name
 * @property {number | null} value
 * @property {string | null} label
 * @property {string | null} judge
 * @property {string | null} method
 * @property {string | null} model
 * @property {Sample | null} sample
 * @property {string | null} comment
 * @property {Microseconds | null} time
 * @property {Microseconds} received_at
 */

/**
 * @typedef {object} Trace
 * @property {Task | null} task It is null if the trace shows no agent work.
 * @property {Span[]} spans They come in tree order. A sealed task may have none.
 * @property {Score[]} scores
 * @property {{ question: string | null, answer: string | null, messages: Message[] }} conversation
 */

/**
 * @typedef {object} Message
 * @property {string} span_id
 * @property {"system" | "user" | "assistant" | "tool"} role
 * @property {"text" | "reasoning" | "tool_call" | "tool_result" | "error"} kind
 * @property {string} text
 * @property {boolean} in_subagent
 */

/** @typedef {"random" | "chosen"} Sample */

/**
 * A row of `queries/review_queue.sql`.
 * @typedef {object} QueuedTask
 * @property {string} trace_id
 * @property {string} reason
 * @property {string | null} agent
 * @property {Sample} sample
 * @property {number | null} reviews_needed
 */

/**
 * @typedef {object} CanaryRequest
 * @property {string} baseline
 * @property {string} candidate
 * @property {string | null} column
 * @property {string[]} [where]
 * @property {string | null} agent
 */

/**
 * @typedef {object} CanaryReport
 * @property {"promote" | "rollback" | "wait"} verdict
 * @property {string} baseline
 * @property {string} candidate
 * @property {string[]} reasons
 * @property {CanaryMetric[]} metrics
 * @property {string | null} basis
 * @property {number | null} tasks_needed
 * @property {number} baseline_tasks
 * @property {number} candidate_tasks
 * @property {Timestamp} as_of
 * @property {{ start: Timestamp }[]} steps
 * @property {CanaryRequest} request
 * @property {Record<string, string>} sql The queries in `queries/canary`, by name.
 * @property {{ agent: string | null, task_type: string | null, metric: string, baseline: number, candidate: number, state: string }[]} slices
 * @property {Cause[]} task_types
 * @property {Explanation} [explanation] This and the next four come only with `explain`.
 * @property {Cause[]} [error_types]
 * @property {Cause[]} [tools]
 * @property {Cause[]} [spend_curve]
 * @property {Cause[]} [recovery]
 */

/**
 * @typedef {object} Explanation
 * @property {string} summary
 * @property {[before: string, after: string]} sides
 * @property {number} tasks_before
 * @property {boolean} is_beyond_chance
 * @property {{ sentence: string, examples: string[], sql: string }[]} findings
 */

/**
 * @typedef {object} CanaryMetric
 * @property {string} metric
 * @property {number | null} baseline
 * @property {number | null} candidate
 * @property {number | null} low
 * @property {number | null} high
 * @property {number | null} margin
 * @property {"pass" | "fail" | "undecided" | "not_ready" | "baseline_zero" | "skipped"} state
 */

/**
 * A row that helps to explain a verdict. Its columns are shown whatever they are, and each holds text or numbers.
 * @typedef {{ metric?: string } & Record<string, string | number | null>} Cause
 */

/**
 * @typedef {object} Alert
 * @property {number} id
 * @property {string} name
 * @property {"firing" | "resolved"} state
 * @property {string} severity
 * @property {string} summary
 * @property {Partial<Record<string, string>>} labels
 * @property {JsonObject | Json[] | null} details Each kind of alert has its own figures.
 * @property {Timestamp | null} onset
 * @property {Timestamp} fired_at
 * @property {Timestamp | null} resolved_at
 * @property {Timestamp | null} silenced_until
 * @property {boolean} is_accepted
 * @property {number[]} decisions Those that silence or accept it.
 */

/** @typedef {Alert & { labels: { metric: string }, details: { reference: number | null, explanation?: Explanation | null }, onset: Timestamp }} DriftAlert */

/**
 * A row of `queries/dashboard/drift_series.sql`.
 * @typedef {object} DriftPoint
 * @property {Timestamp} time
 * @property {Timestamp} until
 * @property {number | null} value
 */

/**
 * A row of `queries/dashboard/results.sql`.
 * @typedef {object} ScheduledRun
 * @property {string} schedule
 * @property {string} analysis
 * @property {Timestamp} due_at
 * @property {string | null} error
 * @property {string | null} summary
 * @property {number} runs How many there are in all.
 */

/**
 * What one subject has spent against one budget.
 * @typedef {object} Pool
 * @property {string} budget
 * @property {string} per `task`, `subagent`, `user`, `session`, `lake`, or a dimension.
 * @property {string} subject
 * @property {"ok" | "warn" | "degrade" | "stop"} level
 * @property {"usd" | "tokens"} unit
 * @property {number} limit
 * @property {number} spent
 * @property {number} remaining
 * @property {number} used The share of the limit that is spent.
 * @property {number} uncounted
 * @property {Timestamp | null} since
 * @property {{ agent: string | null, task_type: string | null }[]} spent_on
 */

/**
 * A row of `queries/failures.sql`.
 * @typedef {object} FailureGroup
 * @property {string} group
 * @property {string | null} agent
 * @property {string | null} failing_step
 * @property {string | null} error_type
 * @property {string | null} error_template
 * @property {string | null} looped_tools
 * @property {string | null} category
 * @property {number} estimated_tasks
 * @property {number | null} cost_usd
 * @property {number | null} earlier_rate
 * @property {number | null} later_rate
 * @property {string | null} trend
 * @property {string | null} examples Trace ids, parted by spaces.
 */

/**
 * A row of `queries/doctor.sql`.
 * @typedef {object} Finding
 * @property {"warning" | "note"} level
 * @property {string} finding
 * @property {string | null} subject
 * @property {number} count
 * @property {number} share
 * @property {string | null} fix
 * @property {string | null} affects
 */

/** @typedef {{ summary: string, findings: Finding[] }} Diagnosis */
/** @typedef {{ tasks: number, turns: { task: Task, question: string | null, answer: string | null }[] }} Transcript */
/** @typedef {{ name: string, sql: string, chart_by: string | null, chart_of: string | null, is_pinned: boolean }} SavedQuery */
/** @typedef {Pick<Pool, "budget" | "per" | "unit" | "limit"> & { filters: Record<string, string> }} Limit */

/**
 * A row of `queries/report/judges.sql`.
 * @typedef {{ name: string, model: string, tasks: number, scored: number, usd: number | null, unpriced: number }} JudgeSpend
 */

/**
 * A row of `queries/judge_agreement.sql`.
 * @typedef {object} Agreement
 * @property {string} name
 * @property {string | null} judge
 * @property {string | null} judge_model
 * @property {string | null} method
 * @property {number} pairs
 * @property {number} false_passes
 * @property {number} false_fails
 * @property {number} agreement
 * @property {number | null} low
 * @property {number | null} high
 * @property {number | null} kappa
 */

/**
 * @typedef {object} ColumnDescription
 * @property {string} table_name
 * @property {string} column_name
 * @property {string} data_type
 * @property {string} description
 * @property {string} table_description
 */

export {};
