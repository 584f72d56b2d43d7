//! The aggregate `mode(value)`: the commonest value, and of several such the least.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use foldhash::HashMap;

pub(crate) fn aggregate() -> AggregateUDF {
    Mode(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mode(Signature);

impl AggregateUDFImpl for Mode {
    fn name(&self) -> &str {
        "mode"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Counts { of: arguments.return_type().clone(), counts: HashMap::default(), bytes: 0 }))
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let list = |part, of| Field::new(format!("{}[{part}]", arguments.name), DataType::new_list(of, true), true);
        Ok(vec![list("values", arguments.return_type().clone()).into(), list("counts", DataType::UInt64).into()])
    }
}

#[derive(Debug)]
struct Counts {
    of: DataType,
    counts: HashMap<ScalarValue, u64>,
    bytes: usize,
}

impl Counts {
    fn add(&mut self, values: &ArrayRef, counts: impl Iterator<Item = u64>) -> Result<()> {
        for (row, count) in (0..values.len()).zip(counts) {
            let value = ScalarValue::try_from_array(values, row)?.compacted();
            if !value.is_null() {
                let size = value.size();
                let known = self.counts.entry(value).or_default();
                self.bytes += if *known == 0 { size } else { 0 };
                *known += count;
            }
        }
        Ok(())
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.add(&columns[0], std::iter::repeat(1))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [values, counts] = [0, 1].map(|index| states[index].as_list::<i32>().iter().flatten());
        for (values, counts) in values.zip(counts) {
            self.add(&values, counts.as_primitive::<UInt64Type>().values().iter().copied())?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (values, counts): (Vec<_>, Vec<_>) =
            self.counts.iter().map(|(value, count)| (value.clone(), ScalarValue::from(*count))).unzip();
        let lists = [(values, &self.of), (counts, &DataType::UInt64)];
        Ok(lists.map(|(items, of)| ScalarValue::List(ScalarValue::new_list_nullable(&items, of))).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let commonest = self
            .counts
            .iter()
            .max_by(|a, b| a.1.cmp(b.1).then_with(|| b.0.partial_cmp(a.0).unwrap_or(Ordering::Equal)));
        commonest.map_or_else(|| ScalarValue::try_from(&self.of), |(value, _)| Ok(value.clone()))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes + self.counts.capacity() * size_of::<(ScalarValue, u64)>()
    }
}
