use super::*;

const SUCCESS: Test = Test {
    scale: Scale::Rate,
    higher_is_better: true,
    margin: 0.12,
    part_to_clear: 1.0,
    least_denominator: 0.0,
    is_optional: false,
    is_sliced: true,
};
const COST: Test = Test {
    scale: Scale::Log,
    higher_is_better: false,
    margin: 0.18,
    part_to_clear: 1.0,
    least_denominator: 0.0,
    is_optional: true,
    is_sliced: true,
};

fn units(tasks: f64, ones: f64) -> Sums {
    Sums::from([tasks, tasks, tasks, ones, tasks, tasks, ones, tasks, ones, ones])
}

fn cell(is_candidate: bool, task_type: Option<usize>, tasks: f64, successes: f64) -> Cell {
    let all = units(tasks, tasks);
    let closed = units(tasks, tasks - successes);
    let metrics = vec![units(tasks, successes)];
    Cell {
        is_candidate,
        step: 0,
        task_type,
        started_units: tasks,
        mature: all,
        labelled: all,
        uncapped_cost: all,
        closed,
        metrics,
    }
}

fn success_only() -> Design {
    Design { tests: vec![SUCCESS], cost_limit: Some(1.2), shares: Vec::new() }
}

/// Checks the harm, its variance and its bounds as one of six metrics.
#[track_caller]
fn check(test: &Test, cells: &[Cell], expected: [f64; 4], state: State) -> Estimate {
    let estimate =
        Estimate::of(&stratify(cells, |cell| cell.mature, |cell| cell.metrics[0]), test.scale, test.higher_is_better);
    let judgement = judge(test, estimate, ALPHA / 6.0, 1.0);
    let (estimate, (lower, upper)) = (estimate.unwrap(), judgement.bounds.unwrap());
    for (found, expected) in [estimate.harm, estimate.variance, lower, upper].into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
    }
    assert_eq!(judgement.state, state);
    estimate
}

#[test]
fn worked_example_a_fall_in_success_fails() {
    let cells = [cell(false, None, 9000.0, 7200.0), cell(true, None, 400.0, 276.0)];
    check(&SUCCESS, &cells, [0.25465, 0.002_611_1, 0.07835, 0.39685], State::Fail);
}

#[test]
fn worked_example_a_harder_mix_passes() {
    let cells = [
        cell(false, Some(0), 8000.0, 7200.0),
        cell(true, Some(0), 600.0, 540.0),
        cell(false, Some(1), 2000.0, 1000.0),
        cell(true, Some(1), 1400.0, 700.0),
    ];
    check(&SUCCESS, &cells, [0.00083, 0.001_195_2, -0.11723, 0.09756], State::Pass);
}

#[test]
fn worked_example_cost_per_success_waits() {
    let arm = |is_candidate, [k, x, y, xy, yy]: [f64; 5]| Cell {
        metrics: vec![Sums::from([k, k, x, y, k, x, y, x, xy, yy])],
        ..cell(is_candidate, None, k, x)
    };
    let cells =
        [arm(false, [5000.0, 4000.0, 10_000.0, 7000.0, 60_000.0]), arm(true, [250.0, 195.0, 550.0, 380.0, 3500.0])];
    let test = Test { margin: 1.2_f64.ln(), ..COST };
    let estimate = check(&test, &cells, [0.12063, 0.0105, -0.24417, 0.41160], State::Undecided);
    assert_eq!(tasks_needed(250.0, |growth| combine(&[judge(&test, Some(estimate), ALPHA / 6.0, growth)])), Some(1989));
}

#[test]
fn tasks_of_an_unknown_or_a_new_type_count_against_their_release() {
    for task_type in [None, Some(7)] {
        let cells = [
            cell(false, Some(0), 9000.0, 7200.0),
            cell(true, Some(0), 3000.0, 2400.0),
            cell(true, task_type, 600.0, 0.0),
        ];
        let decision = decide(&success_only(), &cells, &[]);
        assert_eq!(decision.verdict, Verdict::Rollback);
        assert!((decision.metrics[0].estimate.unwrap().candidate - 2400.0 / 3600.0).abs() < 1e-9);
    }
}

#[test]
fn each_guard_turns_a_promotion_into_a_wait() {
    let baseline = cell(false, Some(0), 27_000.0, 21_600.0);
    let candidate = cell(true, Some(0), 3000.0, 2400.0);
    let objections = |design: &Design, cells: &[Cell]| {
        let decision = decide(design, cells, &[]);
        assert_eq!(decision.verdict, if decision.objections.is_empty() { Verdict::Promote } else { Verdict::Wait });
        decision.objections
    };
    let with = |candidate: Cell| objections(&success_only(), &[baseline.clone(), candidate]);
    assert_eq!(with(candidate.clone()), []);
    assert_eq!(
        with(Cell { uncapped_cost: units(3000.0, 3750.0), ..candidate.clone() }),
        [Objection::UncappedCost(1.25)]
    );
    assert_eq!(
        with(Cell { labelled: units(3000.0, 2700.0), ..candidate.clone() }),
        [Objection::Labelled { baseline: 1.0, candidate: 0.9 }]
    );
    assert_eq!(
        with(Cell { mature: units(3000.0, 2700.0), ..candidate.clone() }),
        [Objection::Priced { baseline: 1.0, candidate: 0.9 }]
    );
    let unseen = cell(false, Some(1), 3000.0, 2400.0);
    assert_eq!(objections(&success_only(), &[baseline.clone(), candidate.clone(), unseen]), [Objection::Coverage(0.9)]);
    let at_share =
        |share| objections(&Design { shares: vec![share], ..success_only() }, &[baseline.clone(), candidate.clone()]);
    assert_eq!(at_share(0.1), []);
    assert_eq!(at_share(0.125), [Objection::Share { step: 0, expected: 0.125, found: 0.1 }]);
}

#[test]
fn zeros_on_the_log_scale_have_their_own_rules() {
    let state = |baseline, candidate| {
        let cells = [cell(false, None, 100.0, baseline), cell(true, None, 100.0, candidate)];
        decide(&Design { tests: vec![COST], ..success_only() }, &cells, &[]).metrics[0].state
    };
    assert_eq!(
        [state(0.0, 0.0), state(50.0, 0.0), state(0.0, 50.0)],
        [State::Skipped, State::Pass, State::BaselineZero]
    );
}

#[test]
fn nothing_is_promoted_without_outcomes() {
    let unlabelled = |is_candidate| Cell { metrics: vec![Sums::default()], ..cell(is_candidate, None, 9000.0, 9000.0) };
    assert_eq!(decide(&success_only(), &[unlabelled(false), unlabelled(true)], &[]).verdict, Verdict::Wait);
    assert_eq!(decide(&success_only(), &[], &[]).verdict, Verdict::Wait);
}

#[test]
fn steps_are_found_where_the_share_moves() {
    let period = |candidate| Arrivals { baseline: 100.0 - candidate, candidate };
    let periods: Vec<_> =
        [(1.0, 30), (10.0, 20), (50.0, 5)].into_iter().flat_map(|(share, count)| vec![period(share); count]).collect();
    assert_eq!(find_steps(&periods, 1.0), [30, 50]);
    assert_eq!(find_steps(&periods[30..50], 1.0), [0_usize; 0]);
}

#[test]
fn a_slice_that_is_harmed_rolls_back_and_one_that_looks_it_holds() {
    let level = [cell(false, None, 27_000.0, 21_600.0), cell(true, None, 3000.0, 2400.0)];
    let verdict = |tasks, successes| {
        let cells = vec![cell(false, None, 900.0, 828.0), cell(true, None, tasks, successes)];
        decide(&success_only(), &level, &[Slice { cells }]).verdict
    };
    assert_eq!(
        [verdict(50.0, 19.0), verdict(8.0, 3.0), verdict(50.0, 44.0)],
        [Verdict::Rollback, Verdict::Wait, Verdict::Promote]
    );
}
