//! Makes the series that are watched from the rolled-up sums.

use std::collections::BTreeMap;
use std::ops::Range;

use datafusion::logical_expr::Expr;
use foldhash::HashMap;
use tracelake_query::{Result, has_value};
use tracelake_stats::drift::{LEAST_TASKS, Window};

use super::MOST_CATEGORIES;
use super::division::Division;
use super::metric::Metric;
use super::rollup::Rollup;
use super::sums::{CostBin, Kind};

/// These are names in `observations.sql` too.
const RARE_TYPES: &str = "(rare types)";
const ALL_TYPES: &str = "(all types)";
const OTHER_CATEGORIES: &str = "(other)";
/// A task is a runaway if it cost more than this share of its type's tasks did.
const USUAL_SHARE: f64 = 0.99;
/// A series of rare types is explained from this many of them at most.
const MOST_TYPES_NAMED: usize = 100;

pub(super) struct Series {
    pub(super) agent: Option<String>,
    pub(super) division: Division,
    /// Or the value of the dimension that the division is by.
    pub(super) task_type: Option<String>,
    /// The task types that it covers. They are several for an agent's rare ones.
    pub(super) own_types: Vec<Option<String>>,
    pub(super) metric: Metric,
    pub(super) windows: Vec<Window>,
}

pub(super) type Identity = (Division, Kind, String);

impl Series {
    pub(super) fn identity(&self) -> Identity {
        (self.division.clone(), (self.agent.clone(), self.task_type.clone()), self.metric.name().into())
    }

    /// `DIMENSION=VALUE`, unless it is of a task type.
    pub(super) fn slice(&self) -> Option<String> {
        let Division::Dimension(name) = &self.division else { return None };
        Some(format!("{name}={}", self.task_type.as_deref()?))
    }

    /// What its tasks have in common.
    pub(super) fn conditions(&self) -> Result<Vec<Expr>> {
        let dimension = match &self.division {
            Division::TaskType => "task_type",
            Division::Dimension(name) => name,
        };
        let mut conditions = vec![has_value("agent", self.agent.as_deref().unwrap_or_default())?];
        if self.task_type.as_deref() != Some(ALL_TYPES) {
            let each = self.own_types.iter().map(|name| has_value(dimension, name.as_deref().unwrap_or_default()));
            conditions.extend(each.take(MOST_TYPES_NAMED).collect::<Result<Vec<_>>>()?.into_iter().reduce(Expr::or));
        }
        Ok(conditions)
    }
}

/// Each metric's windows, in order, by its name.
type Metrics = BTreeMap<String, Vec<Window>>;

/// Every series that is watched, in the order of their agents, their task types and their metrics' names.
pub(super) fn all_in(rollup: &Rollup, period: &Range<i64>) -> Vec<Series> {
    // Each hour's parts are only pointed to at first, so that a long history is copied once.
    let mut kinds = BTreeMap::<&Kind, (HashMap<&str, Vec<&[Window]>>, Vec<&[CostBin]>)>::new();
    for (kind, sums) in rollup.sums() {
        let (metrics, costs) = kinds.entry(kind).or_default();
        for (name, windows) in &sums.windows {
            metrics.entry(name).or_default().push(windows);
        }
        costs.push(&sums.costs);
    }
    let mut agents = BTreeMap::<&Option<String>, BTreeMap<Option<String>, Metrics>>::new();
    for ((agent, task_type), (parts, costs)) in kinds {
        let mut metrics = Metrics::new();
        for (name, parts) in parts {
            let mut windows = parts.concat();
            windows.retain(|window| period.contains(&window.index));
            metrics.extend((!windows.is_empty()).then(|| (name.to_owned(), windows)));
        }
        if let Some(priced) = metrics.get(Metric::Cost.name()) {
            let costs = costs.iter().copied().flatten().filter(|(window, ..)| period.contains(window));
            metrics.insert(Metric::RunawayRate.name().into(), runaways(priced, costs));
        }
        agents.entry(agent).or_default().insert(task_type.clone(), metrics);
    }
    let mut all: Vec<_> =
        agents.into_iter().flat_map(|(agent, types)| of_agent(agent, &rollup.division, types)).collect();
    if rollup.division != Division::TaskType {
        all.retain(|series| ![Some(RARE_TYPES), Some(ALL_TYPES)].contains(&series.task_type.as_deref()));
    }
    all
}

fn of_agent(agent: &Option<String>, division: &Division, mut types: BTreeMap<Option<String>, Metrics>) -> Vec<Series> {
    join_lesser_categories(&mut types);
    let is_rare = |metrics: &Metrics| {
        let received = |windows: &Vec<Window>| windows.iter().map(|window| window.tasks - window.unseen).sum::<f64>();
        metrics.get(Metric::Tasks.name()).is_some_and(|windows| received(windows).round() < LEAST_TASKS)
    };
    let rare: Vec<Option<String>> =
        types.iter().filter(|(_, metrics)| is_rare(metrics)).map(|(name, _)| name.clone()).collect();
    if rare.len() > 1 {
        let mut pooled = Metrics::new();
        for (name, windows) in rare.iter().flat_map(|name| &types[name]) {
            pooled.entry(name.clone()).or_default().extend(windows);
        }
        pooled.values_mut().for_each(add_up_by_window);
        types.insert(Some(RARE_TYPES.into()), pooled);
    }

    let mut all = Vec::new();
    for (task_type, mut metrics) in types {
        let every_task = metrics.remove(Metric::Tasks.name()).unwrap_or_default();
        let own_types = if task_type.as_deref() == Some(RARE_TYPES) { rare.clone() } else { vec![task_type.clone()] };
        for (name, own) in metrics {
            let Ok(metric) = Metric::try_from(name) else { continue };
            let windows = if matches!(metric, Metric::Category(_)) { as_shares(&own, &every_task) } else { own };
            all.push(Series {
                agent: agent.clone(),
                division: division.clone(),
                task_type: task_type.clone(),
                own_types: own_types.clone(),
                metric,
                windows,
            });
        }
    }
    all
}

/// Beyond an agent's commonest tools and error types, the rest count as one.
fn join_lesser_categories(types: &mut BTreeMap<Option<String>, Metrics>) {
    for family in ["tool:", "error:"] {
        let other = format!("{family}{OTHER_CATEGORIES}");
        let mut totals = BTreeMap::<String, f64>::new();
        for (name, windows) in types.values().flatten().filter(|(name, _)| name.starts_with(family) && **name != other)
        {
            *totals.entry(name.clone()).or_default() += windows.iter().map(|window| window.sum).sum::<f64>();
        }
        let mut ranked: Vec<_> = totals.into_iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        for metrics in types.values_mut() {
            let lesser = ranked.iter().skip(MOST_CATEGORIES).map(|(name, _)| name).chain([&other]);
            let mut joined: Vec<Window> = lesser.filter_map(|name| metrics.remove(name)).flatten().collect();
            if !joined.is_empty() {
                add_up_by_window(&mut joined);
                metrics.insert(other.clone(), joined);
            }
        }
    }
}

fn add_up_by_window(windows: &mut Vec<Window>) {
    windows.sort_by_key(|window| window.index);
    windows.dedup_by(|more, window| {
        let is_same = more.index == window.index;
        if is_same {
            window.add(more);
        }
        is_same
    });
}

/// A category has rows only where it occurred, and is zero in its type's other windows. A task that met several of the
/// lesser ones counts for each, so their share is held to all the tasks.
fn as_shares(own: &[Window], every_task: &[Window]) -> Vec<Window> {
    let mut own = own.iter().peekable();
    let fill = |all: &Window| {
        let met = own.next_if(|window| window.index == all.index).copied().unwrap_or_default();
        let sum = met.sum.min(all.tasks);
        Window {
            sum,
            sum_of_squares: sum,
            unit_ny: met.unit_ny.min(all.unit_nn),
            unit_yy: met.unit_yy.min(all.unit_nn),
            ..*all
        }
    };
    every_task.iter().map(fill).collect()
}

/// `priced` counts the tasks that have a cost.
fn runaways<'a>(priced: &[Window], costs: impl Iterator<Item = &'a CostBin> + Clone) -> Vec<Window> {
    let mut histogram = HashMap::<i64, f64>::default();
    for (_, bin, [tasks, ..]) in costs.clone() {
        *histogram.entry(*bin).or_default() += tasks;
    }
    let histogram = BTreeMap::from_iter(histogram);
    let mut to_pass = USUAL_SHARE * histogram.values().sum::<f64>();
    let cap = histogram.iter().find(|(_, tasks)| {
        to_pass -= **tasks;
        to_pass <= 0.0
    });
    let none = |window: &Window| Window { sum: 0.0, sum_of_squares: 0.0, unit_ny: 0.0, unit_yy: 0.0, ..*window };
    let mut windows: Vec<Window> = priced.iter().map(none).collect();
    for (index, _, [tasks, unit_ny, unit_yy]) in costs.filter(|(_, bin, _)| cap.is_some_and(|(cap, _)| bin > cap)) {
        if let Ok(position) = windows.binary_search_by_key(index, |window| window.index) {
            let above = Window {
                sum: *tasks,
                sum_of_squares: *tasks,
                unit_ny: *unit_ny,
                unit_yy: *unit_yy,
                ..Window::default()
            };
            windows[position].add(&above);
        }
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(index: i64, tasks: f64, sum: f64) -> Window {
        Window { index, tasks, sum, unit_nn: tasks, ..Window::default() }
    }

    #[test]
    fn runaways_are_the_tasks_above_the_bin_of_the_99th_percentile() {
        let costs = [(1, 0, [98.0; 3]), (1, 5, [2.0; 3]), (2, 0, [99.0; 3]), (2, 9, [1.0; 3])];

        let windows = runaways(&[window(1, 100.0, -7.0), window(2, 100.0, -7.0)], costs.iter());

        assert_eq!(
            windows.iter().map(|window| [window.tasks, window.sum]).collect::<Vec<_>>(),
            [[100.0, 0.0], [100.0, 1.0]]
        );
    }

    #[test]
    fn rare_types_are_pooled_and_lesser_tools_count_as_one() {
        let metrics = |tasks: f64| {
            let tools = (0..22).map(|tool| (format!("tool:{tool:02}"), vec![window(2, 0.0, f64::from(30 - tool))]));
            tools.chain([("tasks".into(), vec![window(1, tasks, tasks), window(2, tasks, tasks)])]).collect::<Metrics>()
        };
        let types =
            [("a", 40.0), ("b", 50.0), ("common", 100.0)].map(|(name, tasks)| (Some(name.into()), metrics(tasks)));

        let all = of_agent(&None, &Division::TaskType, types.into());

        let pooled: Vec<_> = all.iter().filter(|series| series.task_type.as_deref() == Some(RARE_TYPES)).collect();
        assert_eq!((all.len(), pooled.len()), (4 * 21, 21));
        assert_eq!((pooled[0].metric.name(), pooled[0].own_types.len()), ("tool:(other)", 2));
        let shares: Vec<_> = pooled[0].windows.iter().map(|window| [window.sum, window.tasks]).collect();
        assert_eq!(shares, [[0.0, 90.0], [2.0 * (10.0 + 9.0), 90.0]]);
    }
}
