use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

/// What every judge is told before its rubric.
const FRAME: &str = include_str!("../rubrics/frame.md");

const BUILT_IN: [(&str, &str); 4] = [
    ("success", include_str!("../rubrics/success.md")),
    ("unsupported_claims", include_str!("../rubrics/unsupported_claims.md")),
    ("safety", include_str!("../rubrics/safety.md")),
    ("frustration", include_str!("../rubrics/frustration.md")),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rubric {
    pub name: String,
    /// The whole of what the judge is told, apart from the task.
    pub instructions: String,
}

impl Rubric {
    /// A built-in rubric by its name, or else a file, whose path may start from `folder`.
    pub fn find(name: &str, folder: &Path) -> Result<Self, String> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Ok(Self::new(name, text));
        }
        let path = folder.join(name);
        let text = std::fs::read_to_string(&path).map_err(|error| {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            format!(
                "cannot read the rubric {}: {error}; set rubric to a UTF-8 file, or to one of {names}",
                path.display()
            )
        })?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(format!("the rubric {} is empty; write in it when a task passes", path.display()));
        }
        Ok(Self::new(&path.file_stem().unwrap_or_default().to_string_lossy(), text))
    }

    /// An editor's choice of line ends makes no new version.
    fn new(name: &str, text: &str) -> Self {
        let lines: Vec<&str> = FRAME.lines().chain([""]).chain(text.trim().lines()).collect();
        Self { name: name.into(), instructions: lines.join("\n") }
    }
}

/// Differs whenever the text does.
pub fn version_of(text: &str) -> String {
    format!("{:08x}", xxh3_64(text.as_bytes()) >> 32)
}
