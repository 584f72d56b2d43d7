//! What is encoded here is read back by the `parquet` crate, and its footer is held to Arrow's own figures.

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::array::{Int32DictionaryArray, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::{cast, concat_batches, nullif, sort, sort_to_indices, take, take_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use bytes::Bytes;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::reader::{FileReader, SerializedFileReader};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::table::read::{conformed, without_dictionaries};

fn text(number: u32, longest: u32) -> String {
    // Texts that differ only in length or in trailing zeros must stay apart.
    // So must those that differ only after a long beginning.
    let filling = ["\0", "é", "a", "a\0"][number as usize % 4].repeat((number % longest) as usize);
    if number.is_multiple_of(3) { format!("{filling}{}", number / 40) } else { format!("{}{filling}", number / 40) }
}

/// Its columns are unknown in stretches and here and there, and a NULL hides a value.
fn rows(random: &mut ChaCha8Rng, count: usize) -> RecordBatch {
    let distinct = *[1, 3, 200, 40_000, u32::MAX].choose(random).unwrap();
    let shift = random.random_range(0..64);
    let numbers: Vec<u32> = (0..count).map(|row| random.random_range(0..distinct.min(row as u32 / 8 + 1))).collect();
    let integers: Vec<i64> = (0..count).map(|_| random.random::<i64>() >> shift).collect();
    let reals = [0.0, -0.0, 1.5, -1e300, f64::INFINITY, f64::NAN];
    let reals = &reals[..random.random_range(1..=reals.len())];
    let dimension = StringArray::from_iter_values(numbers.iter().map(|number| text(*number, 500)));
    let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let columns: [(&str, ArrayRef); 12] = [
        ("id", Arc::new(StringArray::from_iter_values(numbers.iter().map(|number| text(*number, 20))))),
        ("prose", Arc::new(StringArray::from_iter_values(numbers.iter().map(|number| text(*number, 500))))),
        ("unique", Arc::new(StringArray::from_iter_values(integers.iter().map(|number| text(*number as u32, 30))))),
        (
            "raw",
            Arc::new(BinaryArray::from_iter_values(numbers.iter().map(|number| vec![0xFF; *number as usize % 40]))),
        ),
        ("dimension", cast(&dimension, &coded).unwrap()),
        ("hex", Arc::new(StringArray::from_iter_values(integers.iter().map(|number| format!("{number:x}"))))),
        ("few", Arc::new(Int64Array::from_iter_values(numbers.iter().map(|number| i64::from(number / 4) - 9)))),
        ("price", Arc::new(Float64Array::from_iter_values(numbers.iter().map(|number| f64::from(number / 4) / 3.0)))),
        ("count", Arc::new(Int64Array::from(integers.clone()))),
        ("time", Arc::new(TimestampMicrosecondArray::from(integers).with_timezone("UTC"))),
        ("real", Arc::new(Float64Array::from_iter_values((0..count).map(|_| *reals.choose(random).unwrap())))),
        ("flag", Arc::new(BooleanArray::from_iter(numbers.iter().map(|number| Some(number % 3 == 0))))),
    ];
    let hide = |(name, array): (&'static str, ArrayRef)| {
        let share = *[0.0, 0.0, 0.3, 0.999, 1.0].choose(random).unwrap();
        let from = random.random_range(0..=2 * count);
        let is_hidden = |row| Some((from..from + count / 2).contains(&row) || random.random_bool(share));
        (name, nullif(&array, &(0..count).map(is_hidden).collect()).unwrap(), true)
    };
    let places: ArrayRef = Arc::new(Int64Array::from_iter_values(0..count as i64));
    RecordBatch::try_from_iter_with_nullable(columns.map(hide).into_iter().chain([("place", places, true)])).unwrap()
}

/// The rows in the order that they were given. Those of one id must have kept theirs.
fn as_given(stored: &RecordBatch) -> RecordBatch {
    let places = stored.column_by_name("place").unwrap();
    let mut latest = std::collections::HashMap::new();
    for (id, place) in stored.column(0).as_string::<i32>().iter().zip(places.as_primitive::<Int64Type>()) {
        assert!(latest.insert(id, place).flatten() < place);
    }
    take_record_batch(stored, &sort_to_indices(places, None, None).unwrap()).unwrap()
}

fn encoded(batches: &[RecordBatch]) -> Bytes {
    let layout = Layout { schema: batches[0].schema(), time_column: "time", filtered_column: Some("id") };
    Encoder::new(&layout, batches, 100_000).unwrap().write(batches).unwrap().finish(None).unwrap().into()
}

fn reader(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap()
}

fn read(reader: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = reader.schema().clone();
    concat_batches(&schema, &reader.build().unwrap().map(|batch| batch.unwrap()).collect::<Vec<_>>()).unwrap()
}

fn check_footer(file: &Bytes, rows: &RecordBatch) {
    let reader = reader(file);
    let schema = rows.schema();
    let groups = reader.metadata().row_groups();
    for (field, column) in schema.fields().iter().zip(rows.columns()) {
        let stated = StatisticsConverter::try_new(field.name(), &schema, reader.parquet_schema()).unwrap();
        assert_eq!(stated.row_group_null_counts(groups).unwrap().value(0), column.null_count() as u64);
        let min = stated.row_group_mins(groups).unwrap();
        let max = stated.row_group_maxes(groups).unwrap();
        let in_order = sort(column, None).unwrap();
        let at =
            |row: usize| take(&in_order, &UInt32Array::from(vec![row.min(column.len() - 1) as u32]), None).unwrap();
        let least = at(column.null_count());
        let greatest = at(column.len());
        match field.name().as_str() {
            "real" | "price" => {
                let value = |array: &ArrayRef| array.as_primitive::<arrow::datatypes::Float64Type>().iter().next()?;
                let bounds = value(&least).zip(value(&greatest)).filter(|(_, greatest)| !greatest.is_nan());
                assert_eq!(value(&min).zip(value(&max)), bounds);
                assert!(value(&min).is_none_or(|min| min.total_cmp(&value(&least).unwrap()).is_le()));
            }
            "id" | "prose" | "unique" | "raw" | "dimension" | "hex" if min.is_null(0) && max.is_null(0) => {}
            name => assert_eq!((&min, &max), (&least, &greatest), "{name}"),
        }
    }
    let filter = reader.get_row_group_column_bloom_filter(0, 0).unwrap().unwrap();
    assert!(rows.column(0).as_string::<i32>().iter().flatten().all(|id| filter.check(id)));
    assert!((0..1000).filter(|number| filter.check(format!("absent {number}").as_str())).count() < 100);
}

#[test]
fn any_rows_in_any_batches_read_back_whole_and_in_part_with_true_statistics() {
    let mut changes_of_encoding = std::collections::BTreeSet::new();
    for seed in 0..120 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let count = if seed % 10 == 0 { 50_000 } else { [1, 2, 8, 33, 128, 129, 130, 257, 2000][seed as usize % 9] };
        let rows = rows(&mut random, count);
        let step = random.random_range(1..=count);
        let batches: Vec<_> =
            (0..count).step_by(step).map(|start| rows.slice(start, step.min(count - start))).collect();
        let file = encoded(&batches);
        let plain = conformed(&rows, &without_dictionaries(rows.schema_ref())).unwrap();
        let stored = read(reader(&file));
        assert_eq!(as_given(&stored), plain, "seed {seed}");
        check_footer(&file, &plain);

        let wanted: Vec<usize> = (0..count).filter(|_| random.random_bool(3.0 / (count + 3) as f64)).collect();
        let selection = RowSelection::from_consecutive_ranges(wanted.iter().map(|row| *row..row + 1), count);
        let expected = take_record_batch(&stored, &UInt32Array::from_iter_values(wanted.iter().map(|row| *row as u32)));
        assert_eq!(read(reader(&file).with_row_selection(selection)), expected.unwrap(), "seed {seed}");
        let groups = SerializedFileReader::new(file).unwrap();
        for (column, field) in rows.schema_ref().fields().iter().enumerate() {
            let pages =
                groups.get_row_group(0).unwrap().get_column_page_reader(column).unwrap().map(|page| page.unwrap());
            let used: Vec<_> = pages.filter(|page| page.is_data_page()).map(|page| page.encoding()).collect();
            let to_next =
                used.windows(3).map(|pages| format!("{}: {} to {}, {}", field.name(), pages[0], pages[1], pages[2]));
            changes_of_encoding.extend(to_next);
        }
    }
    for name in ["prose", "dimension", "few", "price"] {
        assert!(
            changes_of_encoding.contains(&format!("{name}: RLE_DICTIONARY to PLAIN, PLAIN")),
            "{changes_of_encoding:?}"
        );
    }
    assert!(changes_of_encoding.contains("hex: DELTA_BYTE_ARRAY to DELTA_BYTE_ARRAY, DELTA_BYTE_ARRAY"));
}

#[test]
fn interleaved_ids_are_stored_together() {
    let ids = StringArray::from_iter_values(["b", "a", "b", "c", "a", "b"]);
    let rows = RecordBatch::try_from_iter_with_nullable([("id", Arc::new(ids) as ArrayRef, true)]).unwrap();
    let stored = read(reader(&encoded(&[rows.slice(0, 2), rows.slice(2, 4)])));
    assert_eq!(stored.column(0).as_string::<i32>(), &StringArray::from_iter_values(["b", "b", "b", "a", "a", "c"]));
}

#[test]
fn a_text_that_only_a_dictionary_array_still_holds_is_not_written() {
    let coded: Int32DictionaryArray = ["forgotten"].into_iter().chain(["kept"; 8]).collect();
    let rows = RecordBatch::try_from_iter_with_nullable([("name", Arc::new(coded) as ArrayRef, true)]).unwrap();
    let file = encoded(&[rows.slice(1, 8)]);
    let holds = |text: &str| file.windows(text.len()).any(|bytes| bytes == text.as_bytes());
    assert_eq!([holds("kept"), holds("forgotten")], [true, false]);
}

#[test]
fn a_dictionary_of_more_texts_than_two_bytes_can_number_reads_back() {
    let texts = (0..280_000).map(|row| (row / 4).to_string());
    let column: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
    let rows = RecordBatch::try_from_iter_with_nullable([("id", column, true)]).unwrap();
    assert_eq!(read(reader(&encoded(std::slice::from_ref(&rows)))), rows);
}

#[test]
fn no_rows_and_texts_larger_than_a_page_read_back() {
    let large = "x".repeat(3 << 20);
    for texts in [vec![], vec![Some(&*large), None, Some(""), Some(&*large)], vec![Some(&*large); 4]] {
        let column: ArrayRef = Arc::new(StringArray::from(texts));
        let rows = RecordBatch::try_from_iter_with_nullable([("prose", column, true)]).unwrap();
        assert_eq!(read(reader(&encoded(std::slice::from_ref(&rows)))), rows);
    }
}
