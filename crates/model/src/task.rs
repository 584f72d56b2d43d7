use crate::column::text_enum;
use crate::row::row;
use crate::{Text, Time};

text_enum! {
    pub enum TaskState {
        Running = "running",
        Finished = "finished",
        Abandoned = "abandoned",
        Paused = "paused",
    }
}

text_enum! {
    pub enum SuccessSource {
        Status = "status",
        Abandoned = "abandoned",
        Field = "field",
        Score = "score",
    }
}

text_enum! {
    pub enum Ending {
        Undecided = "undecided",
        Healthy = "healthy",
        Error = "error",
    }
}

row! {
    /// One trace that shows agent work, with each call counted once.
    pub struct Task {
        /// The task's trace.
        pub trace_id: Text,
        /// Joins retries or repeated trials of one piece of work.
        pub task_key: Option<Text>,
        /// The outermost agent, else the service.
        pub agent: Option<Text>,
        /// The version of the application.
        pub release: Option<Text>,
        /// The kind of work.
        pub task_type: Option<Text>,
        /// The deployment environment.
        pub environment: Option<Text>,
        /// The conversation or session.
        pub session_id: Option<Text>,
        /// The end user.
        pub user_id: Option<Text>,
        /// The model that cost the most.
        pub model: Option<Text>,
        /// When the task started; NULL if no span has a time that can be true. It belongs, with all its cost, to the window that holds this time.
        pub start_time: Option<Time>,
        /// When the task ended; NULL while it runs.
        pub end_time: Option<Time>,
        /// Milliseconds from start to end.
        pub duration_ms: Option<f64>,
        /// One of running, finished, paused, abandoned.
        pub state: TaskState,
        /// The best knowledge of this one task; NULL while it runs or when nothing says. For a rate, use the view `outcomes`.
        pub success: Option<bool>,
        /// What decided the outcome: score, field, abandoned or status.
        pub success_source: Option<SuccessSource>,
        /// The class of the error that ended the task.
        pub error_type: Option<Text>,
        /// Distinct spans.
        pub spans: i64,
        /// Model calls other than embeddings, failed ones included; NULL when only the task's total usage is known.
        pub llm_calls: Option<i64>,
        /// Model calls that failed.
        pub llm_errors: i64,
        /// Tool calls, failed ones included.
        pub tool_calls: i64,
        /// Tool calls that failed.
        pub tool_errors: i64,
        /// Runs of sub-agents.
        pub subagents: i64,
        /// Input tokens, including cache reads and writes.
        pub input_tokens: Option<i64>,
        /// Input tokens read from the cache.
        pub cache_read_tokens: Option<i64>,
        /// Input tokens written to the cache.
        pub cache_write_tokens: Option<i64>,
        /// Output tokens, including reasoning.
        pub output_tokens: Option<i64>,
        /// Output tokens spent on reasoning.
        pub reasoning_tokens: Option<i64>,
        /// US dollars for the calls that have a price; a lower bound when `unpriced_calls` is above zero.
        pub cost_usd: Option<f64>,
        /// The part of the cost that sub-agents spent.
        pub subagent_cost_usd: Option<f64>,
        /// Model calls whose cost is unknown.
        pub unpriced_calls: i64,
        /// JSON: the root span's attributes, and those of its resource that it does not have itself.
        pub attributes: Option<Text>,
        /// Model calls that succeeded or reported usage; a total that stands in for several counts as one.
        pub billable_calls: i64,
        /// Billable calls that report their reasoning and output tokens.
        pub reasoning_calls: i64,
        /// The output tokens of those calls: the denominator of the reasoning ratio.
        pub reasoning_output_tokens: Option<i64>,
        /// Whether a span's times were so far off that they were left out of the task's.
        pub clock_suspect: bool,
        /// The time of the score that decided the outcome.
        pub scored_time: Option<Time>,
        /// The last sign of life, from which the timeout runs; NULL once the task is closed.
        pub last_active_time: Option<Time>,
        /// JSON: dollars, tokens and unpriced calls for each agent that made calls; NULL when only the task's own did.
        pub spend_by_agent: Option<Text>,
        /// Whether further spans are ignored, because its spans have expired or were too many. Scores and prices still revise it.
        pub is_sealed: bool,
        /// How many tasks it stands for: 1, or more if it was sampled. Multiply by it in a total or a rate.
        pub weight: Option<f64>,
        /// The service that sent the root, or else the first span.
        pub service: Option<Text>,
        /// The input and output tokens of the calls whose cost is unknown.
        pub unpriced_tokens: Option<i64>,
        /// The longest wait between one span's end and the next, rounded up; NULL unless the task is finished and has several spans.
        pub longest_silence_ms: Option<f64>,
        /// error if it ended in one or crashed; undecided if it is paused or did nothing; otherwise healthy. NULL while it runs.
        pub ending: Option<Ending>,
        /// What the application itself said of its success.
        pub reported_success: Option<bool>,
        /// The latest random `success` score that is no person's.
        pub verdict: Option<bool>,
        /// That score's judge, method, model and rubric version.
        pub verdict_by: Option<Text>,
        /// The chance that the task had of getting that score, where it says.
        pub verdict_share: Option<f64>,
        /// A person's latest random `success` score.
        pub review: Option<bool>,
        /// The time of the verdict, or else of the review.
        pub labelled_time: Option<Time>,
        /// The latest `success` score from the agent's own user.
        pub feedback: Option<bool>,
        /// Calls for embeddings, failed ones included.
        pub embedding_calls: Option<i64>,
        /// The time to the first token of its first model call that has one.
        pub time_to_first_token_ms: Option<f64>,
        /// JSON: a list of what a closed task's calls met, such as tool:search, tool_error:search, model:gpt-5 and error:Timeout.
        pub traits: Option<Text>,
        /// The tools of a loop, if the task had one: the same call three times, or two or three tools taking turns for four rounds.
        pub looped_tools: Option<Text>,
        /// If a score failed the task, the kind of failure that its label names.
        pub category: Option<Text>,
    }
}

impl SuccessSource {
    /// A row that was stored without `ending` has only its outcome and that outcome's source to go by. This gives the
    /// `ending`, `reported_success` and `verdict` that they imply.
    pub fn implies(self, success: bool) -> (Ending, Option<bool>, Option<bool>) {
        match self {
            Self::Field => (Ending::Healthy, Some(success), None),
            Self::Score => (Ending::Healthy, None, Some(success)),
            Self::Status | Self::Abandoned => (if success { Ending::Healthy } else { Ending::Error }, None, None),
        }
    }
}

impl Task {
    /// For a row that was stored without it.
    pub fn fill_ending(&mut self) {
        let Some((success, source)) = self.success.zip(self.success_source).filter(|_| self.ending.is_none()) else {
            return;
        };
        let (ending, reported_success, verdict) = source.implies(success);
        self.ending = Some(ending);
        self.reported_success = reported_success;
        self.verdict = verdict;
    }
}

/// One entry of [`Task::spend_by_agent`].
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct AgentSpend {
    pub agent: Option<Text>,
    pub is_subagent: bool,
    pub usd: f64,
    pub tokens: i64,
    pub unpriced_calls: i64,
    #[serde(default)]
    pub unpriced_tokens: i64,
}
