//! Medians and ratios, as Markdown.

use std::fmt::{self, Display, Write};
use std::time::Duration;

use crate::timing::Timing;

pub const OURS: &str = "Lockgate";
pub const BARE: &str = "Bare limit";

pub struct Report {
    heading: String,
    /// What is counted, in the singular.
    unit: &'static str,
    /// What the comparisons call their peers.
    peer: &'static str,
    series: Vec<Series>,
    comparisons: Vec<Comparison>,
    costs: Vec<Cost>,
}

/// What a job takes beyond its baseline, for one runner.
pub struct Cost {
    pub job: &'static str,
    pub baseline: &'static str,
    pub runner: &'static str,
    pub target: &'static str,
}

/// One of Lockgate's series beside the bare limit, and beside the best rate and the least CPU among its peers.
pub struct Comparison {
    pub job: String,
    pub ours: &'static str,
    pub peers: Vec<&'static str>,
    pub target: &'static str,
}

struct Series {
    job: String,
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

/// In milliseconds.
pub fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0
}

/// A table of named columns, which all have the same named figures.
pub fn side_by_side(columns: &[(impl Display, Vec<(&str, String)>)]) -> String {
    let names: Vec<_> = columns.iter().map(|(name, _)| name.to_string()).collect();
    let mut table = format!("\n| | {} |\n|---|{}\n", names.join(" | "), "--:|".repeat(columns.len()));
    for (row, (what, _)) in columns[0].1.iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|(_, figures)| figures[row].1.as_str()).collect();
        _ = writeln!(table, "| {what} | {} |", cells.join(" | "));
    }
    table
}

fn cell(figure: Option<f64>, show: impl Fn(f64) -> String) -> String {
    figure.map(show).unwrap_or_default()
}

fn thousands(rate: f64) -> String {
    let decimals = [10_000.0, 30_000.0].iter().filter(|&&limit| rate < limit).count();
    format!("{:.decimals$}", rate / 1000.0)
}

impl Report {
    pub fn new(heading: String, unit: &'static str, peer: &'static str) -> Self {
        Self { heading, unit, peer, series: Vec::new(), comparisons: Vec::new(), costs: Vec::new() }
    }

    pub fn add(&mut self, job: &str, runner: &'static str, timing: Timing) {
        eprintln!("{job}, {runner}: {timing}");
        match self.series.iter_mut().find(|series| series.job == job && series.runner == runner) {
            Some(series) => series.timings.push(timing),
            None => self.series.push(Series { job: job.to_owned(), runner, timings: vec![timing] }),
        }
    }

    /// It is left out if Lockgate did not run that job.
    pub fn compare(&mut self, comparison: Comparison) {
        self.comparisons.push(comparison);
    }

    /// It is left out if the runner did not run both.
    pub fn cost(&mut self, cost: Cost) {
        self.costs.push(cost);
    }

    pub fn peak(&self, job: &str, runner: &str) -> Option<f64> {
        self.find(job, runner)?.peak()
    }

    fn find(&self, job: &str, runner: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.job == job && series.runner == runner)
    }

    fn write_figures(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = self.unit;
        writeln!(out, "| Job | By | 1,000 {unit}s/s | Range | Worker CPU, µs a {unit} | Peak MB |")?;
        writeln!(out, "|---|---|--:|--:|--:|--:|")?;
        for series in &self.series {
            let (Series { job, runner, .. }, rates) = (series, series.rates());
            let range = [rates[0], rates[rates.len() - 1]].map(thousands).join("–");
            let cpu = cell(series.cpu(), |cpu| format!("{cpu:.1}"));
            let peak = cell(series.peak(), |peak| format!("{peak:.0}"));
            writeln!(out, "| {job} | {runner} | {} | {range} | {cpu} | {peak} |", cell(series.rate(), thousands))?;
        }
        Ok(())
    }

    fn write_ratios(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer;
        writeln!(out, "| Job | By | Rate beside {peer} | CPU beside it | Rate beside the bare limit | Target |")?;
        writeln!(out, "|---|---|--:|--:|--:|---|")?;
        let ratio = |over: Option<f64>, under: Option<f64>| Some(over? / under?);
        for Comparison { job, ours: runner, peers, target } in &self.comparisons {
            let Some(ours) = self.find(job, runner) else { continue };
            let peers = || peers.iter().filter_map(|peer| self.find(job, peer));
            let rate = ratio(ours.rate(), peers().filter_map(Series::rate).reduce(f64::max));
            let cpu = ratio(peers().filter_map(Series::cpu).reduce(f64::min), ours.cpu());
            let bare = ratio(ours.rate(), self.find(job, BARE).and_then(Series::rate));
            let (rate, cpu) = (cell(rate, |rate| format!("{rate:.1}x")), cell(cpu, |cpu| format!("1/{cpu:.1}")));
            let bare = cell(bare, |bare| format!("{:.0}%", 100.0 * bare));
            writeln!(out, "| {job} | {runner} | {rate} | {cpu} | {bare} | {target} |")?;
        }
        Ok(())
    }

    fn write_costs(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n| Job | Beside | By | Rate | Worker CPU, µs a {} | Target |", self.unit)?;
        writeln!(out, "|---|---|---|--:|--:|---|")?;
        for Cost { job, baseline, runner, target } in &self.costs {
            let Some((with, without)) = self.find(job, runner).zip(self.find(baseline, runner)) else { continue };
            let rate = with.rate().zip(without.rate()).map(|(with, without)| 100.0 * (with / without - 1.0));
            let cpu = with.cpu().zip(without.cpu()).map(|(with, without)| with - without);
            let (rate, cpu) = (cell(rate, |rate| format!("{rate:+.0}%")), cell(cpu, |cpu| format!("{cpu:+.2}")));
            writeln!(out, "| {job} | {baseline} | {runner} | {rate} | {cpu} | {target} |")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n{}\n", self.heading)?;
        self.write_figures(out)?;
        if !self.comparisons.is_empty() {
            writeln!(out)?;
            self.write_ratios(out)?;
        }
        if self.costs.is_empty() { Ok(()) } else { self.write_costs(out) }
    }
}
