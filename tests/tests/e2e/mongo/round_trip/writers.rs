//! Changes documents in every way that yields another kind of event, whatever they hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lockgate_tests::MongoDatabase;
use mongodb::Collection;
use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::error::Result;
use tokio::task::JoinSet;

pub struct Writers {
    stopping: Arc<AtomicBool>,
    tasks: JoinSet<usize>,
}

impl Writers {
    pub async fn start(database: &MongoDatabase, collections: &[&str]) -> Writers {
        let mut writers = Writers { stopping: Arc::default(), tasks: JoinSet::new() };
        for name in collections {
            let (collection, originals) = (database.collection(name), database.raw_documents(name).await);
            let stopping = writers.stopping.clone();
            writers.tasks.spawn(async move {
                let mut written = 0;
                for turn in (0..).take_while(|_| !stopping.load(Ordering::Relaxed)) {
                    // A stride that is prime spreads the turns over the collection.
                    let original = &originals[turn / 3 * 7919 % originals.len()];
                    // An election fails some writes; what counts is what the source ends up holding.
                    written += usize::from(change(&collection, original, turn).await.is_ok());
                    tokio::time::sleep(Duration::from_millis(25)).await;
                }
                written
            });
        }
        writers
    }

    /// Returns how many writes were acknowledged.
    pub async fn stop(self) -> usize {
        self.stopping.store(true, Ordering::Relaxed);
        self.tasks.join_all().await.into_iter().sum()
    }
}

async fn change(collection: &Collection<RawDocumentBuf>, original: &RawDocumentBuf, turn: usize) -> Result<()> {
    let id = Bson::try_from(original.get("_id")?.expect("an _id"))?;
    let (this, number) = (doc! {"_id": {"$eq": id}}, turn as i64);
    let update = |update: Document| collection.update_one(this.clone(), update);
    match turn % 8 {
        0 => _ = update(doc! {"$set": {"z": number, "extra.at": number}, "$inc": {"count": 1}}).await?,
        1 => _ = update(doc! {"$push": {"list": {"$each": [number, {"a": 1.0}, "x".repeat(100)]}}}).await?,
        2 => {
            let shorten = doc! {"$set": {"list": {"$slice": [{"$ifNull": ["$list", []]}, 2]}}};
            collection.update_one(this, vec![shorten]).await?;
        }
        3 => _ = update(doc! {"$unset": {"z": 1}, "$rename": {"extra": "moved"}}).await?,
        4 => _ = collection.delete_one(this).await?,
        5 => _ = collection.replace_one(this, original).upsert(true).await?,
        6 => {
            let mut twin = RawDocumentBuf::new();
            for field in original.iter() {
                let (name, value) = field?;
                if name.as_str() != "_id" {
                    twin.append(name, value);
                }
            }
            collection.insert_one(twin).await?;
        }
        _ => {
            let mut session = collection.client().start_session().await?;
            session.start_transaction().await?;
            collection.delete_one(this.clone()).session(&mut session).await?;
            collection.insert_one(original).session(&mut session).await?;
            update(doc! {"$set": {"again": number}}).session(&mut session).await?;
            session.commit_transaction().await?;
        }
    }
    Ok(())
}
