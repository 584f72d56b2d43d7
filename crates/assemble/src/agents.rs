//! Which agent each span worked for.

use tracelake_model::SpanKind;

use crate::tree::Tree;

pub(crate) struct Agents<'a> {
    pub(crate) name: Vec<Option<&'a str>>,
    pub(crate) in_subagent: Vec<bool>,
    /// The span of the innermost sub-agent run that each span is part of.
    pub(crate) run: Vec<Option<usize>>,
    pub(crate) subagent_runs: i64,
}

pub(crate) fn attribute<'a>(tree: &Tree<'a>) -> Agents<'a> {
    let spans = &tree.spans;
    let is_agent = |index: usize| spans[index].kind == SpanKind::Agent;
    let enclosing = tree.nearest_above(|index| is_agent(index) || spans[index].kind == SpanKind::Tool);
    let starts_subagent = |index: usize| {
        let span = &spans[index];
        is_agent(index)
            && enclosing[index].is_some_and(|above| {
                // Libraries wrap one agent's run in several spans: one for the workflow, or two of the same name.
                let is_same_run = is_agent(above) && spans[above].agent.is_none_or(|name| Some(name) == span.agent);
                span.is_flat() || !is_same_run
            })
    };
    let subagents: Vec<usize> = (0..spans.len()).filter(|index| starts_subagent(*index)).collect();

    // Some libraries put a sub-agent's work beside its span, under the tool call that started it.
    let has_calls = tree.any_beneath(|index| crate::tree::is_call(&spans[index]));
    let mut delegate = vec![None; spans.len()];
    for &subagent in subagents.iter().filter(|subagent| !has_calls[**subagent]) {
        if let Some(tool) = tree.parent[subagent].filter(|parent| spans[*parent].kind == SpanKind::Tool) {
            delegate[tool] = Some(subagent);
        }
    }

    let mut name = vec![None; spans.len()];
    let mut in_subagent = vec![false; spans.len()];
    let mut run = vec![None; spans.len()];
    for &index in &tree.preorder {
        let (inherited_name, is_inside) = match tree.parent[index] {
            Some(parent) => {
                delegate[parent].map_or((name[parent], in_subagent[parent]), |agent| (spans[agent].agent, true))
            }
            None => (None, false),
        };
        let own = spans[index].agent;
        // A resource or a flat log may repeat the task's agent on a sub-agent's calls.
        name[index] = if is_agent(index) || !is_inside { own.or(inherited_name) } else { inherited_name.or(own) };
        let starts_run = subagents.binary_search(&index).is_ok();
        in_subagent[index] = is_inside || starts_run;
        run[index] = starts_run
            .then_some(index)
            .or_else(|| tree.parent[index].and_then(|parent| delegate[parent].or(run[parent])));
    }
    Agents { name, in_subagent, run, subagent_runs: subagents.len() as i64 }
}
