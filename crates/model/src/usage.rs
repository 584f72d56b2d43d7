/// What a model call consumed. `input` includes both cache counts, `cache_write` includes `cache_write_1h`, and
/// `output` includes `reasoning`. Audio and images are within the input and the output too. `None` means not reported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: Option<i64>,
    pub cache_read: Option<i64>,
    pub cache_write: Option<i64>,
    pub cache_write_1h: Option<i64>,
    pub output: Option<i64>,
    pub reasoning: Option<i64>,
    pub web_searches: Option<i64>,
    pub audio_input: Option<i64>,
    pub audio_cache_read: Option<i64>,
    pub audio_output: Option<i64>,
    pub image_input: Option<i64>,
    pub image_output: Option<i64>,
}

impl Usage {
    pub fn is_reported(&self) -> bool {
        *self != Self::default()
    }

    /// Tokens read from the cache or written to it.
    pub fn cached(&self) -> i64 {
        self.cache_read.unwrap_or(0).saturating_add(self.cache_write.unwrap_or(0))
    }

    /// Joins the counts that both report with `join`, and keeps those that only one reports.
    pub fn combine(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        let both = |a: Option<i64>, b: Option<i64>| a.zip(b).map(|(a, b)| join(a, b)).or(a).or(b);
        Self {
            input: both(self.input, other.input),
            cache_read: both(self.cache_read, other.cache_read),
            cache_write: both(self.cache_write, other.cache_write),
            cache_write_1h: both(self.cache_write_1h, other.cache_write_1h),
            output: both(self.output, other.output),
            reasoning: both(self.reasoning, other.reasoning),
            web_searches: both(self.web_searches, other.web_searches),
            audio_input: both(self.audio_input, other.audio_input),
            audio_cache_read: both(self.audio_cache_read, other.audio_cache_read),
            audio_output: both(self.audio_output, other.audio_output),
            image_input: both(self.image_input, other.image_input),
            image_output: both(self.image_output, other.image_output),
        }
    }
}

/// Gives a row that has the usage columns a view of them as one value.
macro_rules! usage_columns {
    ($row:ident) => {
        impl<Text> $row<Text> {
            pub fn usage(&self) -> $crate::Usage {
                $crate::Usage {
                    input: self.input_tokens,
                    cache_read: self.cache_read_tokens,
                    cache_write: self.cache_write_tokens,
                    cache_write_1h: self.cache_write_1h_tokens,
                    output: self.output_tokens,
                    reasoning: self.reasoning_tokens,
                    web_searches: self.web_searches,
                    audio_input: self.audio_input_tokens,
                    audio_cache_read: self.audio_cache_read_tokens,
                    audio_output: self.audio_output_tokens,
                    image_input: self.image_input_tokens,
                    image_output: self.image_output_tokens,
                }
            }

            pub fn set_usage(&mut self, usage: $crate::Usage) {
                self.input_tokens = usage.input;
                self.cache_read_tokens = usage.cache_read;
                self.cache_write_tokens = usage.cache_write;
                self.cache_write_1h_tokens = usage.cache_write_1h;
                self.output_tokens = usage.output;
                self.reasoning_tokens = usage.reasoning;
                self.web_searches = usage.web_searches;
                self.audio_input_tokens = usage.audio_input;
                self.audio_cache_read_tokens = usage.audio_cache_read;
                self.audio_output_tokens = usage.audio_output;
                self.image_input_tokens = usage.image_input;
                self.image_output_tokens = usage.image_output;
            }
        }
    };
}

pub(crate) use usage_columns;
