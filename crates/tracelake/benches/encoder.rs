//! tracelake's Parquet encoder beside the `parquet` crate's, on the same batches and with more dictionary arrays at no charge.
//!
//! `cargo bench --bench encoder`
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use object_store::memory::InMemory;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tracelake_model::{Row, Span, Time};
use tracelake_store::{Lake, system_clock};
use tracelake_traffic::{Scenario, Tasks};

const ROWS_IN_A_FILE: usize = 64 * 1024;
const ROWS_IN_A_BATCH: usize = 4096;
const ROUNDS: usize = 9;
const DISTINCT: [&str; 2] = ["span_id", "task_key"];

fn with_dictionaries(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::<(&str, ArrayRef, bool)>::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let repeats = column.as_string_opt::<i32>().is_some() && !DISTINCT.contains(&field.name().as_str());
        let wanted = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        columns.push((field.name(), cast(column, if repeats { &wanted } else { column.data_type() })?, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// With the statistics and filter that tracelake writes, and the quickest encodings that are about as small. Gives the file's size.
fn write_with_the_crate(batches: &[RecordBatch]) -> Result<u64> {
    let mut settings = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(ROWS_IN_A_BATCH)
        .set_column_bloom_filter_max_ndv("trace_id".into(), ROWS_IN_A_FILE as u64);
    for field in batches[0].schema_ref().fields() {
        let name = field.name().as_str();
        if matches!(field.data_type(), DataType::Int64 | DataType::Timestamp(..)) {
            settings = settings.set_column_dictionary_enabled(name.into(), false);
            settings = settings.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        } else if DISTINCT.contains(&name) {
            settings = settings.set_column_dictionary_enabled(name.into(), false);
            settings = settings.set_column_statistics_enabled(name.into(), EnabledStatistics::None);
        }
    }
    let mut writer = ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(settings.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?.len() as u64)
}

#[tokio::main]
async fn main() -> Result<()> {
    let scenario = Scenario::steady(1, Time(1_793_491_200_000_000), Duration::from_secs(3600), ROWS_IN_A_FILE as u64);
    let spans: Vec<Span> = Tasks::new(&scenario).flat_map(|task| task.spans).take(ROWS_IN_A_FILE).collect();
    let built: Vec<RecordBatch> = spans.chunks(ROWS_IN_A_BATCH).map(Span::to_batch).collect();
    let numbered = built.iter().map(with_dictionaries).collect::<Result<Vec<_>>>()?;
    let lake = Lake::open_or_create_in(Arc::new(InMemory::new()), &"memory:///".parse()?, system_clock()).await?;

    let mut best = [(Duration::MAX, 0); 3];
    for round in 0..ROUNDS * best.len() {
        let (way, started) = (round % best.len(), Instant::now());
        let bytes = match way {
            0 => lake.spans.write_file(built.clone()).await?.size,
            1 => write_with_the_crate(&built)?,
            _ => write_with_the_crate(&numbered)?,
        };
        best[way] = best[way].min((started.elapsed(), bytes));
    }
    println!("| Writer | Time, ms | Over tracelake's | Bytes a span |\n|---|--:|--:|--:|");
    for (name, (time, bytes)) in
        ["tracelake", "`ArrowWriter`", "`ArrowWriter`, with ids as dictionary arrays too"].iter().zip(best)
    {
        let (ratio, size) = (time.div_duration_f64(best[0].0), bytes as f64 / ROWS_IN_A_FILE as f64);
        println!("| {name} | {:.1} | {ratio:.2} | {size:.1} |", time.as_secs_f64() * 1000.0);
    }
    Ok(())
}
