//! The application: the same transfers, in Postgres and in MongoDB.
//!
//! A transfer is one transaction. It changes two accounts, may delete an old transfer, and inserts a row. Each
//! change of a row raises its `version` by one, and transfers are numbered without gaps, so the last state of a
//! table tells all its changes, whichever commits were in doubt or were lost in a promotion.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use lockgate_tests::{Database, MongoDatabase};
use mongodb::bson::{Document, doc};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::dice::Dice;
use crate::history::State;
use crate::servers::Servers;

/// More than a source's batch, so that a log transaction can end inside one that changes them all.
const ACCOUNTS: i64 = 1200;
const BUSY_ACCOUNTS: usize = 40;
const TRANSFERS_BETWEEN_INTEREST: i64 = 600;
/// Then a transfer with an even number is deleted.
const TRANSFERS_KEPT: i64 = 100;
const PAUSE: Duration = Duration::from_millis(150);
const TIME_LIMIT: Duration = Duration::from_secs(20);

pub type Rows = BTreeMap<i64, State>;

pub struct Bank {
    seed: u64,
    pub postgres: Teller,
    pub mongo: Teller,
    is_closed: Cell<bool>,
    deletes: Cell<bool>,
}

#[derive(Default)]
pub struct Teller {
    last: Cell<i64>,
    /// Up to this transfer it does not pause.
    hurry_until: Cell<i64>,
}

impl Teller {
    /// Has some transfers made at once, and gives the numbers of those that will never be deleted.
    pub fn rush(&self) -> Vec<i64> {
        self.hurry_until.set((self.last.get() + 24) | 1);
        (self.last.get() + 2..=self.hurry_until.get()).filter(|number| number % 2 == 1).collect()
    }
}

struct Transfer {
    number: i64,
    amount: i64,
    /// Each account, and what it gains.
    moves: [(i64, i64); 2],
    pays_interest: bool,
    forgets: Option<i64>,
}

impl Bank {
    pub async fn open(servers: &Servers, seed: u64) -> Bank {
        let tables = format!(
            "create table accounts (id int8 primary key, amount int8 not null, version int8 not null);
             create table transfers (like accounts including all);
             insert into accounts select id, 1000, 0 from generate_series(1, {ACCOUNTS}) id"
        );
        servers.source().execute(&tables).await;
        let mongo = &servers.mongo_source;
        // Otherwise an update is published with the document as it is later.
        mongo.enable_images("wallets").await;
        mongo.enable_images("payments").await;
        let wallets = (1..=ACCOUNTS).map(|id| doc! {"_id": id, "amount": 1000_i64, "version": 0_i64});
        mongo.documents("wallets").insert_many(wallets).await.expect("the wallets");
        let (postgres, mongo) = Default::default();
        Bank { seed, postgres, mongo, is_closed: Cell::new(false), deletes: Cell::new(false) }
    }

    /// Call it once the first snapshots are over: a row that goes before then may never be published.
    pub fn allow_deletes(&self) {
        self.deletes.set(true);
    }

    /// It stops after the rush that must follow.
    pub fn close(&self) {
        self.is_closed.set(true);
    }

    /// Until it is closed.
    pub async fn work(&self, servers: &Servers) {
        let mut client = None;
        let in_postgres = async |teller: &Teller| {
            let session = match client.take() {
                Some(session) => session,
                None => resume_postgres(servers.source(), teller).await?,
            };
            session.batch_execute(&self.transfer(teller).sql()).await.ok()?;
            client = Some(session);
            Some(())
        };
        let mut is_in_doubt = false;
        let in_mongo = async |teller: &Teller| {
            if std::mem::replace(&mut is_in_doubt, true) {
                let payments = servers.mongo_source.documents("payments");
                let last = payments.find_one(doc! {}).sort(doc! {"_id": -1}).await.ok()?;
                teller.last.set(last.map_or(0, |last| last.get_i64("_id").expect("a number")));
            }
            self.transfer(teller).in_mongo(&servers.mongo_source).await.ok()?;
            is_in_doubt = false;
            Some(())
        };
        tokio::join!(self.serve(&self.postgres, in_postgres), self.serve(&self.mongo, in_mongo));
    }

    async fn serve(&self, teller: &Teller, mut transfer: impl AsyncFnMut(&Teller) -> Option<()>) {
        while !self.is_closed.get() || teller.last.get() < teller.hurry_until.get() {
            let is_made = timeout(TIME_LIMIT, transfer(teller)).await == Ok(Some(()));
            teller.last.set(teller.last.get() + i64::from(is_made));
            if !is_made || teller.last.get() >= teller.hurry_until.get() {
                sleep(PAUSE).await;
            }
        }
    }

    fn transfer(&self, teller: &Teller) -> Transfer {
        let number = teller.last.get() + 1;
        let mut dice = Dice(self.seed << 32 ^ number as u64);
        let (amount, [from, to]) = (dice.below(100) as i64 + 1, [(); 2].map(|()| dice.below(BUSY_ACCOUNTS) as i64 + 1));
        Transfer {
            number,
            amount,
            moves: [(from, -amount), (to, amount)],
            pays_interest: number % TRANSFERS_BETWEEN_INTEREST == TRANSFERS_KEPT,
            forgets: (self.deletes.get() && number % 2 == 0).then_some(number - TRANSFERS_KEPT),
        }
    }
}

async fn resume_postgres(source: &Database, teller: &Teller) -> Option<Client> {
    let session = source.try_connect().await.ok()?;
    teller.last.set(session.query_one("select coalesce(max(id), 0) from transfers", &[]).await.ok()?.get(0));
    Some(session)
}

impl Transfer {
    fn sql(&self) -> String {
        let mut sql = String::new();
        for (id, gain) in self.moves {
            sql += &format!("update accounts set amount = amount + {gain}, version = version + 1 where id = {id};");
        }
        if self.pays_interest {
            sql += "update accounts set amount = amount + 1, version = version + 1;";
        }
        sql.extend(self.forgets.map(|id| format!("delete from transfers where id = {id};")));
        sql + &format!("insert into transfers values ({}, {}, 0)", self.number, self.amount)
    }

    async fn in_mongo(&self, database: &MongoDatabase) -> mongodb::error::Result<()> {
        let (wallets, payments) = (database.documents("wallets"), database.documents("payments"));
        let mut session = database.client().start_session().await?;
        session.start_transaction().await?;
        let raise = |gain: i64| doc! {"$inc": {"amount": gain, "version": 1_i64}};
        for (id, gain) in self.moves {
            wallets.update_one(doc! {"_id": id}, raise(gain)).session(&mut session).await?;
        }
        if self.pays_interest {
            wallets.update_many(doc! {}, raise(1)).session(&mut session).await?;
        }
        if let Some(id) = self.forgets {
            payments.delete_one(doc! {"_id": id}).session(&mut session).await?;
        }
        let payment = doc! {"_id": self.number, "amount": self.amount, "version": 0_i64};
        payments.insert_one(payment).session(&mut session).await?;
        session.commit_transaction().await
    }
}

/// Sorted. `amount` names that column.
pub async fn table_rows(database: &Database, table: &str, amount: &str) -> Result<Vec<(i64, State)>, String> {
    let rows = database.try_rows(&format!("select id, {amount}, version from {table} order by 1, 3")).await?;
    let number = |text: &Option<String>| text.as_deref().and_then(|text| text.parse().ok()).expect("a number");
    Ok(rows.iter().map(|row| (number(&row[0]), State { amount: number(&row[1]), version: number(&row[2]) })).collect())
}

pub async fn documents(database: &MongoDatabase, collection: &str, amount: &str) -> Result<Rows, String> {
    let read = async { database.documents(collection).find(doc! {}).await?.try_collect().await };
    let all: Vec<Document> = read.await.map_err(|error| error.to_string())?;
    let row = |document: &Document| {
        let number = |field| document.get_i64(field).expect("a number");
        (number("_id"), State { amount: number(amount), version: number("version") })
    };
    Ok(all.iter().map(row).collect())
}
