//! Medians and ratios, as Markdown.

use std::fmt;

use crate::runs::Phase;
use crate::timing::Timing;

pub const LOCKGATE: &str = "Lockgate";
pub const DEBEZIUM: &str = "Debezium";
pub const BARE: &str = "Bare limit";
pub const CONTRACTS: &str = "Streaming two contract versions";
pub const TENFOLD: [&str; 2] = ["Streaming ten times the rows", "Snapshot of ten times the rows"];

pub struct Report {
    rows: u64,
    repeats: u8,
    series: Vec<Series>,
}

struct Series {
    scenario: &'static str,
    runner: &'static str,
    timings: Vec<Timing>,
}

impl Series {
    fn sorted(&self, figure: fn(&Timing) -> Option<f64>) -> Vec<f64> {
        let mut figures: Vec<f64> = self.timings.iter().filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    fn rates(&self) -> Vec<f64> {
        self.sorted(|timing| Some(timing.rows_per_second))
    }

    fn rate(&self) -> Option<f64> {
        median(&self.rates())
    }

    fn cpu(&self) -> Option<f64> {
        median(&self.sorted(|timing| timing.cpu_us_per_row))
    }

    fn peak(&self) -> Option<f64> {
        self.sorted(|timing| timing.peak_megabytes).pop()
    }
}

fn median(sorted: &[f64]) -> Option<f64> {
    sorted.get(sorted.len() / 2).copied()
}

fn cell(figure: Option<f64>, show: impl Fn(f64) -> String) -> String {
    figure.map(show).unwrap_or_default()
}

impl Report {
    pub fn new(rows: u64, repeats: u8) -> Self {
        Self { rows, repeats, series: Vec::new() }
    }

    pub fn add(&mut self, scenario: &'static str, runner: &'static str, timing: Timing) {
        eprintln!("{scenario}, {runner}: {timing}");
        match self.series.iter_mut().find(|series| (series.scenario, series.runner) == (scenario, runner)) {
            Some(series) => series.timings.push(timing),
            None => self.series.push(Series { scenario, runner, timings: vec![timing] }),
        }
    }

    fn figure(&self, scenario: &str, runner: &str, figure: fn(&Series) -> Option<f64>) -> Option<f64> {
        self.series.iter().find(|series| (series.scenario, series.runner) == (scenario, runner)).and_then(figure)
    }

    /// Lockgate's figure over another's.
    fn ratio(&self, scenario: &str, other: &str, figure: fn(&Series) -> Option<f64>) -> Option<f64> {
        Some(self.figure(scenario, LOCKGATE, figure)? / self.figure(scenario, other, figure)?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n{} rows; medians of {} runs, and the highest peak.\n", self.rows, self.repeats)?;
        writeln!(
            out,
            "| Job | By | 1,000 rows/s | Range | Worker CPU, µs a row | Peak MB |\n|---|---|--:|--:|--:|--:|"
        )?;
        let thousands = |rate: f64| format!("{:.0}", rate / 1000.0);
        for series in &self.series {
            let (Series { scenario, runner, .. }, rates) = (series, series.rates());
            let range = [rates[0], rates[rates.len() - 1]].map(thousands).join("–");
            let (cpu, peak) =
                (cell(series.cpu(), |cpu| format!("{cpu:.1}")), cell(series.peak(), |peak| format!("{peak:.0}")));
            writeln!(out, "| {scenario} | {runner} | {} | {range} | {cpu} | {peak} |", cell(series.rate(), thousands))?;
        }
        writeln!(
            out,
            "\n| Job | Rate beside Debezium | CPU beside Debezium | Rate beside the bare limit | Target |\n|---|--:|--:|--:|---|"
        )?;
        for scenario in self.series.iter().filter(|series| series.runner == BARE).map(|series| series.scenario) {
            let target = match scenario {
                _ if scenario == Phase::Stream.title() => "3.5x; 1/6 of the CPU",
                _ if scenario == Phase::Snapshot.title() => "5x or 85%; 1/6 of the CPU",
                CONTRACTS => "85%",
                _ => "",
            };
            let rate = cell(self.ratio(scenario, DEBEZIUM, Series::rate), |ratio| format!("{ratio:.1}x"));
            let cpu = cell(self.ratio(scenario, DEBEZIUM, Series::cpu), |ratio| format!("1/{:.1}", 1.0 / ratio));
            let bare = cell(self.ratio(scenario, BARE, Series::rate), |ratio| format!("{:.0}%", 100.0 * ratio));
            writeln!(out, "| {scenario} | {rate} | {cpu} | {bare} | {target} |")?;
        }
        Ok(())
    }
}
