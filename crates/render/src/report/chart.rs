//! Draws a report's charts as SVG, which needs no script and prints sharply.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const SIZE: (u32, u32) = (760, 220);
const MOST_LABELS: usize = 14;
const FONT: &str = "system-ui, sans-serif";
const INK: RGBColor = RGBColor(0x47, 0x55, 0x69);
const GRID: RGBColor = RGBColor(0xe8, 0xec, 0xf1);

pub(super) const EARLIER: RGBColor = RGBColor(0xb6, 0xc2, 0xd1);
pub(super) const PRESENT: RGBColor = RGBColor(0x25, 0x63, 0xeb);
pub(super) const RISE: RGBColor = RGBColor(0xd9, 0x62, 0x2b);
pub(super) const FALL: RGBColor = RGBColor(0x0f, 0x8f, 0x7a);

pub(super) struct Bar {
    pub(super) label: String,
    pub(super) from: f64,
    pub(super) to: f64,
    /// Written above the bar, where there is room.
    pub(super) note: String,
    pub(super) colour: RGBColor,
}

/// `None` if there is nothing to draw.
pub(super) fn bars(bars: &[Bar], axis_label: fn(f64) -> String) -> Option<String> {
    let ends = || bars.iter().flat_map(|bar| [bar.from, bar.to]);
    let bottom = ends().fold(0.0, f64::min);
    let top = ends().fold(0.0, f64::max);
    (top > 0.0 && (top - bottom).is_finite()).then_some(())?;
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin_right(8).margin_top(6).x_label_area_size(26).y_label_area_size(68);
        let mut chart = builder.build_cartesian_2d(0.0..bars.len() as f64, bottom..top * 1.12).ok()?;
        let text = |anchor| (FONT, 14).into_font().color(&INK).pos(Pos::new(HPos::Center, anchor));
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh().x_labels(0).y_labels(5).max_light_lines(0).bold_line_style(GRID).axis_style(TRANSPARENT);
        mesh.label_style((FONT, 14).into_font().color(&INK))
            .y_label_formatter(&|value| axis_label(*value))
            .draw()
            .ok()?;
        let stride = bars.len().div_ceil(MOST_LABELS);
        for (index, bar) in bars.iter().enumerate() {
            let left = index as f64;
            let middle = index as f64 + 0.5;
            let plot = chart.plotting_area();
            let colour = bar.colour.filled();
            plot.draw(&Rectangle::new([(left + 0.16, bar.from), (left + 0.84, bar.to)], colour)).ok()?;
            let write = |words: &str, height, shift: i32, anchor| {
                let (x, y) = chart.backend_coord(&(middle, height));
                area.draw(&Text::new(words.to_owned(), (x, y + shift), text(anchor))).ok()
            };
            if index % stride == 0 {
                write(&bar.label, bottom, 9, VPos::Top)?;
            }
            if stride == 1 {
                write(&bar.note, bar.from.max(bar.to), -3, VPos::Bottom)?;
            }
        }
        area.present().ok()?;
    }
    Some(svg)
}
