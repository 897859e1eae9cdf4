//! The shop's code, on MongoDB.

use std::collections::HashSet;

use futures_util::TryStreamExt;
use mongodb::Collection;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Document, doc};
use mongodb::options::ReturnDocument;
use serde_json::{Value, json};

use crate::application::{Change, Shop, name};

const CITIES: [&str; 4] = ["Bristol", "Duisburg", "Liège", "Göteborg"];

pub struct DocumentShop {
    customers: Collection<Document>,
    /// The deployed code writes `addresses` and Decimal128.
    pub writes_new_shape: bool,
    writes: usize,
    /// The customers that it may change.
    ids: Vec<ObjectId>,
    /// The customers that the demo shows, and that are therefore left alone: the migration's first, and a late one.
    pub shown: [ObjectId; 2],
    pub newest_customer: ObjectId,
    /// Each state that a customer has ever been in, as [`promised`] gives it.
    pub states: HashSet<Value>,
}

pub async fn all(collection: &Collection<Document>) -> Vec<Document> {
    let found = collection.find(doc! {}).sort(doc! {"_id": 1}).await.expect("a cursor");
    found.try_collect().await.expect("the documents")
}

pub fn id_of(customer: &Document) -> ObjectId {
    customer.get_object_id("_id").expect("an ObjectId")
}

/// What v2 promises of a customer of any shape, worked out without Lockgate.
pub fn promised(customer: &Document) -> Value {
    let address = customer.get_array("addresses").map_or_else(|_| &customer["address"], |all| &all[0]);
    let balance = match &customer["balance"] {
        Bson::Decimal128(exact) => exact.to_string().parse().ok(),
        other => other.as_f64(),
    };
    json!({"id": id_of(customer).to_hex(), "name": customer["name"], "address": address, "balance": balance})
}

impl DocumentShop {
    pub async fn open(customers: Collection<Document>) -> DocumentShop {
        let existing = all(&customers).await;
        let mut ids: Vec<ObjectId> = existing.iter().map(id_of).collect();
        let shown = [ids.remove(0), ids.pop().expect("customers")];
        let states = existing.iter().map(promised).collect();
        DocumentShop { customers, writes_new_shape: false, writes: 0, ids, shown, newest_customer: shown[1], states }
    }

    /// A customer's address or addresses, under the name that the deployed code uses.
    fn addresses(&self) -> Document {
        let address = |n: usize| doc! {"street": format!("{} Towpath", n % 200 + 1), "city": CITIES[n % CITIES.len()]};
        match self.writes_new_shape {
            true => doc! {"addresses": (0..=self.writes % 2).map(|n| address(self.writes + n)).collect::<Vec<_>>()},
            false => doc! {"address": address(self.writes)},
        }
    }

    fn balance(&self) -> Bson {
        let cents = self.writes * 1237 % 100_000;
        let amount = format!("{}.{:02}", cents / 100, cents % 100);
        match self.writes_new_shape {
            true => Bson::Decimal128(amount.parse().expect("a decimal")),
            false => Bson::Double(amount.parse().expect("a double")),
        }
    }

    fn remember(&mut self, customer: &Document) {
        self.states.insert(promised(customer));
        self.writes += 1;
    }
}

impl Shop for DocumentShop {
    async fn sign_up(&mut self) {
        let (id, (first, last)) = (ObjectId::new(), name(self.writes));
        let mut customer = doc! {"_id": id, "name": format!("{first} {last}")};
        customer.extend(self.addresses());
        customer.extend(doc! {"balance": self.balance(), "passwordHash": ObjectId::new().to_hex()});
        self.customers.insert_one(&customer).await.expect("a write");
        self.remember(&customer);
        self.ids.push(id);
        self.newest_customer = id;
    }

    async fn change_or_delete(&mut self, change: Change, someone: usize) {
        let at = someone % self.ids.len();
        let customer = doc! {"_id": self.ids[at]};
        let update = match change {
            Change::Main if self.writes_new_shape => doc! {"$set": self.addresses(), "$unset": {"address": ""}},
            Change::Main => doc! {"$set": self.addresses()},
            Change::Other => doc! {"$set": {"balance": self.balance()}},
            Change::Delete => {
                self.ids.swap_remove(at);
                self.writes += self.customers.delete_one(customer).await.expect("a write").deleted_count as usize;
                return;
            }
        };
        let updated = self.customers.find_one_and_update(customer, update).return_document(ReturnDocument::After).await;
        self.remember(&updated.expect("a write").expect("the customer"));
    }

    fn writes(&self) -> usize {
        self.writes
    }
}
