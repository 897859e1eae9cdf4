//! What happened, and what went wrong.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// For anything to come about once the faults are over.
pub const PATIENCE: Duration = Duration::from_secs(240);
const FAILURES_SHOWN: usize = 20;

pub struct Journal {
    pub folder: PathBuf,
    file: File,
    started: Instant,
    faults: RefCell<BTreeMap<String, usize>>,
    recoveries: RefCell<BTreeMap<String, Vec<Duration>>>,
    tallies: RefCell<Vec<(&'static str, usize)>>,
    failures: RefCell<Vec<String>>,
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).expect("a folder for the logs");
        Self {
            file: File::create(folder.join("faults.log")).expect("a file"),
            folder,
            started: Instant::now(),
            faults: RefCell::default(),
            recoveries: RefCell::default(),
            tallies: RefCell::default(),
            failures: RefCell::default(),
        }
    }

    /// With the time of day as the workers log it.
    pub fn note(&self, text: &str) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (seconds, millis) = (now.as_secs(), now.subsec_millis());
        let time = format!("{:02}:{:02}:{:02}.{millis:03}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        writeln!(&self.file, "{time} {text}").expect("room for the log");
    }

    pub fn count_fault(&self, kind: String) {
        *self.faults.borrow_mut().entry(kind).or_default() += 1;
    }

    pub fn faults(&self) -> usize {
        self.faults.borrow().values().sum()
    }

    pub fn recovered(&self, from: Option<&str>, time: Duration) {
        self.note(&format!("recovered in {time:.1?}"));
        if let Some(from) = from {
            self.recoveries.borrow_mut().entry(from.to_owned()).or_default().push(time);
        }
    }

    pub fn tally(&self, what: &'static str, count: usize) {
        let mut tallies = self.tallies.borrow_mut();
        match tallies.iter_mut().find(|(known, _)| *known == what) {
            Some((_, sum)) => *sum += count,
            None => tallies.push((what, count)),
        }
    }

    pub fn fail(&self, failure: String) {
        self.note(&format!("FAILURE: {failure}"));
        self.failures.borrow_mut().push(failure);
    }

    pub async fn first_failure(&self) {
        while self.failures.borrow().is_empty() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Repeats `attempt` until it succeeds. Otherwise the run fails with its last answer, and ends here.
    pub async fn insist<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(200)).await,
                Err(answer) => {
                    self.fail(format!("waited {PATIENCE:?} for {what}: {answer}"));
                    return std::future::pending().await;
                }
            }
        }
    }

    /// Prints it all, and says whether the run has passed.
    pub fn report(&self) -> bool {
        println!("\n{:>9}  faults in {} s", self.faults(), self.started.elapsed().as_secs());
        self.faults.borrow().iter().for_each(|(kind, count)| println!("{count:>9}  {kind}"));
        println!("\nSeconds until new transfers are in every target:");
        println!("{:>9} {:>7} {:>7}  after", "times", "median", "longest");
        for (from, times) in self.recoveries.borrow_mut().iter_mut() {
            times.sort_unstable();
            let [median, longest] = [times.len() / 2, times.len() - 1].map(|index| times[index].as_secs_f64());
            println!("{:>9} {median:>7.1} {longest:>7.1}  {from}", times.len());
        }
        println!();
        self.tallies.borrow().iter().for_each(|(what, count)| println!("{count:>9}  {what}"));
        let failures = self.failures.borrow();
        failures.iter().take(FAILURES_SHOWN).for_each(|failure| println!("\nFAILURE: {failure:.2000}"));
        match failures.len() {
            0 => println!("\nPASSED"),
            count => println!("\nFAILED, in {count} ways; the logs are in {}", self.folder.display()),
        }
        failures.is_empty()
    }
}
