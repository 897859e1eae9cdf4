//! The shop's code, on Postgres.

use std::collections::HashSet;

use lockgate_tests::Database;
use tokio_postgres::Client;

use crate::application::{Change, Shop, name};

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

pub struct SqlShop {
    client: Client,
    pub release: Release,
    writes: usize,
    /// Each name that a customer has ever had, by id.
    pub names: HashSet<(i64, String)>,
    pub newest_customer: i64,
}

impl SqlShop {
    pub async fn open(database: &Database) -> SqlShop {
        let client = database.connect().await;
        let customers = client.query("select id, full_name from customers", &[]).await.expect("the customers");
        let names: HashSet<(i64, String)> = customers.iter().map(|row| (row.get(0), row.get(1))).collect();
        SqlShop { client, release: Release::FullName, writes: 0, newest_customer: names.len() as i64, names }
    }

    /// Gives the customer's id, unless there is no such customer.
    async fn write_name(&mut self, sql: &str) -> Option<i64> {
        let (first, last) = name(self.writes);
        let row = self.client.query_opt(&format!("{sql} returning id"), &[&first, &last]).await.expect("a write");
        let id = row?.get(0);
        self.names.insert((id, format!("{first} {last}")));
        self.writes += 1;
        Some(id)
    }

    async fn write(&mut self, sql: &str) {
        self.writes += self.client.execute(sql, &[]).await.expect("a write") as usize;
    }
}

impl Shop for SqlShop {
    async fn sign_up(&mut self) {
        let (columns, values) = self.release.name_columns();
        let id = self.write_name(&format!("insert into customers ({columns}) values ({values})")).await;
        self.newest_customer = id.expect("a new row");
    }

    async fn change_or_delete(&mut self, change: Change, someone: usize) {
        let id = SHOWN_CUSTOMER + 1 + someone as i64 % self.newest_customer;
        let (columns, values) = self.release.name_columns();
        match change {
            Change::Main => {
                self.write_name(&format!("update customers set ({columns}) = row({values}) where id = {id}")).await;
            }
            Change::Other => {
                self.write(&format!("update customers set email = 'new{someone}@example.com' where id = {id}")).await;
            }
            Change::Delete => self.write(&format!("delete from customers where id = {id}")).await,
        }
    }

    fn writes(&self) -> usize {
        self.writes
    }
}
