/// Sums over units, each of which has `n` tasks and adds `y` to a metric's numerator and `x` to its denominator.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums {
    pub units: f64,
    pub n: f64,
    pub x: f64,
    pub y: f64,
    pub nn: f64,
    pub nx: f64,
    pub ny: f64,
    pub xx: f64,
    pub xy: f64,
    pub yy: f64,
}

impl Sums {
    /// A unit with no tasks is no unit.
    pub fn add_unit(&mut self, n: f64, x: f64, y: f64) {
        if n > 0.0 {
            self.add(&Self::from([1.0, n, x, y, n * n, n * x, n * y, x * x, x * y, y * y]), 1.0);
        }
    }

    /// The same ratios and variances, from units that are worth only that share as much evidence.
    pub fn thinned(self, share: f64) -> Self {
        let [units, n, x, y] = [self.units, self.n, self.x, self.y].map(|sum| share * sum);
        let [nn, nx, ny, xx, xy, yy] =
            [self.nn, self.nx, self.ny, self.xx, self.xy, self.yy].map(|sum| share * share * sum);
        Self { units, n, x, y, nn, nx, ny, xx, xy, yy }
    }

    /// Adds that share of the other's units.
    pub fn add(&mut self, other: &Self, share: f64) {
        self.units += share * other.units;
        self.n += share * other.n;
        self.x += share * other.x;
        self.y += share * other.y;
        self.nn += share * other.nn;
        self.nx += share * other.nx;
        self.ny += share * other.ny;
        self.xx += share * other.xx;
        self.xy += share * other.xy;
        self.yy += share * other.yy;
    }
}

impl From<[f64; 10]> for Sums {
    fn from([units, n, x, y, nn, nx, ny, xx, xy, yy]: [f64; 10]) -> Self {
        Self { units, n, x, y, nn, nx, ny, xx, xy, yy }
    }
}

impl From<Sums> for [f64; 10] {
    fn from(Sums { units, n, x, y, nn, nx, ny, xx, xy, yy }: Sums) -> Self {
        [units, n, x, y, nn, nx, ny, xx, xy, yy]
    }
}

/// The units of one arm whose first task was in one step and of one type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cell {
    pub is_candidate: bool,
    pub step: usize,
    /// `None` where it is unknown, as it is after a crash.
    pub task_type: Option<usize>,
    /// Mature or not.
    pub started_units: f64,
    /// Every mature task; `y` counts those whose cost is known.
    pub mature: Sums,
    /// Every task that needs a label and is old enough to have it; `y` counts those that do.
    pub labelled: Sums,
    pub uncapped_cost: Sums,
    /// Every closed task with an outcome, mature or not; `y` counts the failures.
    pub closed: Sums,
    pub metrics: Vec<Sums>,
}
