//! The shop's application, which signs customers up, changes them and deletes them all through the demo.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lockgate_tests::{Database, eventually};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::Client;

const FIRST_NAMES: [&str; 5] = ["Barbara", "Donald", "Katherine", "Niklaus", "Sophie"];
const LAST_NAMES: [&str; 7] = ["Liskov", "Knuth", "Johnson", "Wirth", "Wilson", "de Bruijn", "Erdős"];
/// The customer whose record the demo shows, and who is therefore left alone.
pub const SHOWN_CUSTOMER: i64 = 1;

/// Which columns the deployed code writes a name to.
#[derive(Clone, Copy)]
pub enum Release {
    FullName,
    Both,
    SplitName,
}

impl Release {
    /// The columns, and their values from a first name `$1` and a last name `$2`.
    fn name_columns(self) -> (&'static str, &'static str) {
        match self {
            Release::FullName => ("full_name", "$1::text || ' ' || $2::text"),
            Release::Both => ("full_name, first_name, last_name", "$1::text || ' ' || $2::text, $1, $2"),
            Release::SplitName => ("first_name, last_name", "$1, $2"),
        }
    }
}

/// What the application did, by its own account.
pub struct History {
    pub writes: usize,
    /// Each name that a customer has ever had, by id.
    pub names: HashSet<(i64, String)>,
    pub newest_customer: i64,
}

struct State {
    client: Client,
    release: Release,
    history: History,
}

pub struct Application {
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Application {
    pub async fn start(shop: &Database) -> Application {
        let client = shop.connect().await;
        let customers = client.query("select id, full_name from customers", &[]).await.expect("the customers");
        let names: HashSet<(i64, String)> = customers.iter().map(|row| (row.get(0), row.get(1))).collect();
        let history = History { writes: 0, newest_customer: names.len() as i64, names };
        let state = Arc::new(Mutex::new(State { client, release: Release::FullName, history }));
        Application { task: tokio::spawn(keep_writing(state.clone())), state }
    }

    /// No write of the earlier release is under way once this returns.
    pub async fn deploy(&self, release: Release) {
        self.state.lock().await.release = release;
    }

    /// Waits for this many more writes, so that every stage of the migration meets some.
    pub async fn work(&self, writes: usize) {
        let done = async || self.state.lock().await.history.writes;
        let goal = done().await + writes;
        eventually("the application to write", async || {
            assert!(!self.task.is_finished(), "the application has failed");
            done().await >= goal
        })
        .await
    }

    /// Its last write signs up the newest customer.
    pub async fn stop(self) -> History {
        let mut state = self.state.lock().await;
        self.task.abort();
        assert!(self.task.await.is_err_and(|ending| ending.is_cancelled()), "the application has failed");
        state.sign_up().await;
        drop(state);
        Arc::into_inner(self.state).expect("its task has ended").into_inner().history
    }
}

async fn keep_writing(state: Arc<Mutex<State>>) {
    for turn in 0.. {
        state.lock().await.take_turn(turn).await;
        tokio::time::sleep(Duration::from_millis(4)).await;
    }
}

impl State {
    async fn take_turn(&mut self, turn: i64) {
        let someone = SHOWN_CUSTOMER + 1 + turn * 7919 % self.history.newest_customer;
        let (columns, values) = self.release.name_columns();
        match turn % 5 {
            0 | 1 => self.sign_up().await,
            2 => {
                self.write_name(&format!("update customers set ({columns}) = row({values}) where id = {someone}"))
                    .await;
            }
            3 => {
                self.write(&format!("update customers set email = 'new{turn}@example.com' where id = {someone}")).await
            }
            _ => self.write(&format!("delete from customers where id = {someone}")).await,
        }
    }

    async fn sign_up(&mut self) {
        let (columns, values) = self.release.name_columns();
        let id = self.write_name(&format!("insert into customers ({columns}) values ({values})")).await;
        self.history.newest_customer = id.expect("a new row");
    }

    /// Gives the customer's id, unless there is no such customer.
    async fn write_name(&mut self, sql: &str) -> Option<i64> {
        let writes = self.history.writes;
        let (first, last) = (FIRST_NAMES[writes / 5 % FIRST_NAMES.len()], LAST_NAMES[writes % LAST_NAMES.len()]);
        let row = self.client.query_opt(&format!("{sql} returning id"), &[&first, &last]).await.expect("a write");
        let id = row?.get(0);
        self.history.names.insert((id, format!("{first} {last}")));
        self.history.writes += 1;
        Some(id)
    }

    async fn write(&mut self, sql: &str) {
        self.history.writes += self.client.execute(sql, &[]).await.expect("a write") as usize;
    }
}
