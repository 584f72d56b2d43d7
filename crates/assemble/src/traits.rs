//! What a task did, in a form that can be searched without its calls.

use foldhash::HashMap;
use smallvec::SmallVec;
use tracelake_model::{SpanKind, Status, Task, Text};

use crate::calls::Counted;
use crate::tree::Tree;

/// A task that names more than this has its first ones listed.
const MOST_TRAITS: usize = 64;
const SAME_CALLS_IN_A_LOOP: usize = 3;
const ROUNDS_IN_A_LOOP: usize = 4;

/// A tool's name, and the digest of its input.
type ToolCall<'a> = (&'a str, Option<i64>);

pub(crate) fn note(task: &mut Task, tree: &Tree, counted: &[Counted]) {
    let mut traits = SmallVec::<[(&str, &str); 16]>::new();
    let mut meet = |family, name: Option<_>| {
        if let Some(met) = name.map(|name| (family, name))
            && traits.len() < MOST_TRAITS
            && !traits.contains(&met)
        {
            traits.push(met);
        }
    };
    meet("error:", task.error_type.as_deref());
    let mut tool_calls = SmallVec::<[ToolCall; 16]>::new();
    for Counted { call, spans, .. } in counted {
        let tool = call.tool.filter(|_| call.kind == SpanKind::Tool);
        meet("tool:", tool);
        meet("model:", call.model);
        if call.status == Status::Error {
            meet("tool_error:", tool);
            meet("error:", call.error_type);
        }
        tool_calls.extend(tool.map(|tool| (tool, spans.iter().find_map(|span| tree.spans[*span].input_digest))));
    }
    traits.sort_unstable();
    let names: Vec<Text> = traits.into_iter().map(|(family, name)| Text::new(family) + name).collect();
    task.traits = serde_json::to_string(&names).ok().map(Text::from);
    task.looped_tools = looped_tools(&tool_calls);
}

fn looped_tools(calls: &[ToolCall]) -> Option<Text> {
    if calls.len() < SAME_CALLS_IN_A_LOOP {
        return None;
    }
    let mut tools = taking_turns(calls).unwrap_or_else(|| called_alike(calls));
    tools.sort_unstable();
    tools.dedup();
    (!tools.is_empty()).then(|| tools.join(" + ").into())
}

/// The first two or three tools that take turns, whatever their inputs.
fn taking_turns<'a>(calls: &[ToolCall<'a>]) -> Option<Vec<&'a str>> {
    [2, 3].into_iter().find_map(|length| {
        let is_cycle = |run: &&[ToolCall]| {
            run[..length].iter().any(|(tool, _)| *tool != run[0].0)
                && run.iter().zip(&run[length..]).all(|(earlier, later)| earlier.0 == later.0)
        };
        let run = calls.windows(length * ROUNDS_IN_A_LOOP).find(is_cycle)?;
        Some(run[..length].iter().map(|(tool, _)| *tool).collect())
    })
}

fn called_alike<'a>(calls: &[ToolCall<'a>]) -> Vec<&'a str> {
    let mut counts = HashMap::<ToolCall, usize>::default();
    for call in calls.iter().filter(|(_, digest)| digest.is_some()) {
        *counts.entry(*call).or_default() += 1;
    }
    counts.into_iter().filter(|(_, count)| *count >= SAME_CALLS_IN_A_LOOP).map(|((tool, _), _)| tool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call is its tool's letter, and then its input's digit if that was kept.
    fn looped(calls: &str) -> Option<Text> {
        looped_tools(&calls.split(' ').map(|call| (&call[..1], call[1..].parse().ok())).collect::<Vec<_>>())
    }

    #[test]
    fn a_loop_is_the_same_call_thrice_or_tools_that_take_turns() {
        assert_eq!(looped("a1 b1 a1 c a1").unwrap(), "a");
        assert_eq!(looped("b1 a1 b1 a1 b1 a1").unwrap(), "a + b");
        assert_eq!(looped("c b1 a2 b3 a4 b5 a6 b7 a8").unwrap(), "a + b");
        assert_eq!(looped("a b c a b c a b c a b c").unwrap(), "a + b + c");
        for calls in ["a1 a1 a2", "a a a a a a a a a a a a", "a b a b a b a"] {
            assert_eq!(looped(calls), None, "{calls}");
        }
    }
}
