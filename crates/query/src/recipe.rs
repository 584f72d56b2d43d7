//! Functions that hold data of their own. A recipe lets another process make the same function.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use serde::{Deserialize, Serialize};
use tracelake_assemble::Rules;
use tracelake_model::Time;
use tracelake_stats::success::Eras;

use crate::functions;
use crate::success::Estimator;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Recipe {
    CostOn(Rules),
    KnownCostOn(Rules),
    PriceCatalogue(String),
    StepOf(Vec<Time>),
    NotAmong(Arc<foldhash::HashSet<String>>),
    Success(Estimator, Arc<Eras>),
}

impl Recipe {
    pub(crate) fn into_function(self) -> ScalarUDF {
        let function = match &self {
            Self::CostOn(rules) => functions::cost_on(rules, true),
            Self::KnownCostOn(rules) => functions::cost_on(rules, false),
            Self::PriceCatalogue(name) => functions::price_catalogue(name.clone()),
            Self::StepOf(starts) => functions::step_of(starts.clone()),
            Self::NotAmong(ids) => functions::not_among(ids.clone()),
            Self::Success(estimator, eras) => estimator.function(eras.clone()),
        };
        Made { function, recipe: self }.into()
    }
}

/// `step_of(microseconds)`: the position of the last of `starts` that is not later.
pub fn step_of(starts: Vec<Time>) -> ScalarUDF {
    Recipe::StepOf(starts).into_function()
}

/// Differs between builds that would price a call differently.
fn build() -> i64 {
    Rules::default().fingerprint()
}

/// What [`unpack_function`] makes the function from, or nothing for one that is known by its name.
pub fn pack_function(function: &ScalarUDF) -> Result<Vec<u8>> {
    let Some(made) = function.inner().downcast_ref::<Made>() else { return Ok(Vec::new()) };
    serde_json::to_vec(&(build(), &made.recipe)).map_err(|error| DataFusionError::External(error.into()))
}

pub fn unpack_function(packed: &[u8]) -> Result<ScalarUDF> {
    match serde_json::from_slice::<(i64, Recipe)>(packed) {
        Ok((packed_by, recipe)) if packed_by == build() => Ok(recipe.into_function()),
        _ => Err(DataFusionError::Execution(
            "another version of tracelake planned this query; run one version everywhere".into(),
        )),
    }
}

struct Made {
    function: ScalarUDF,
    recipe: Recipe,
}

impl std::fmt::Debug for Made {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.function.name())
    }
}

impl PartialEq for Made {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Made {}

impl Hash for Made {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl ScalarUDFImpl for Made {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.function.invoke_with_args(arguments)
    }
}

#[cfg(test)]
mod tests {
    use tracelake_assemble::UserPrice;

    use super::*;

    #[test]
    fn prices_arrive_as_they_were_sent() {
        let price = |from| UserPrice { model: Some("m".into()), from, input: Some(0.1 + 0.2), ..UserPrice::default() };
        let rules = Rules { prices: vec![price(None), price(Some(Time(1_793_610_000_000_001)))], ..Rules::default() };

        let function =
            unpack_function(&pack_function(&Recipe::CostOn(rules.clone()).into_function()).unwrap()).unwrap();

        let recipe = &function.inner().downcast_ref::<Made>().unwrap().recipe;
        assert!(matches!(recipe, Recipe::CostOn(arrived) if *arrived == rules), "{recipe:?}");
    }

    #[test]
    fn a_function_of_another_build_is_refused() {
        let packed = serde_json::to_vec(&(build() + 1, Recipe::StepOf(Vec::new()))).unwrap();

        assert!(unpack_function(&packed).unwrap_err().to_string().contains("another version"));
    }
}
