//! Makes an offset of ours from an original's, if the oplog can go on from it.

use lockgate_connector::{Adopted, Error};

use super::history::{self, OPLOG_LOSS};
use crate::source::cursor::Result;
use crate::source::offset::{Entry, Offset, Range};
use crate::source::original_offset::OriginalOffset;
use crate::source::server::Server;
use crate::source::settings::CopyMode;

pub(in crate::source) async fn adopt(
    server: &Server,
    given: OriginalOffset,
    stored: Option<Offset>,
) -> Result<Adopted> {
    let (scope, mut notes) = (&server.scope, Vec::new());
    let in_copy = given.in_copy && scope.settings.copy != CopyMode::Never;
    if in_copy {
        notes.push("the first copy was not finished, so every collection is read again".to_owned());
    }
    let Some(token) = given.token else { return Ok(Adopted { offset: None, notes }) };
    let time = token.time();
    let mut offset = Offset { token, in_copy, raw: scope.needs.raw, ..Offset::new(time, 0) };
    offset.origin.listed = time;

    let listing = server.list().await?;
    let mut loss = history::loss(server, &offset, &listing, server.now().await?).await?;
    if loss.is_none() && scope.streams() && history::has_left_oplog(server, &offset).await? {
        loss = Some(OPLOG_LOSS.to_owned());
    }
    if let Some(loss) = loss {
        return Err(Error::Fatal(format!("the source cannot go on from this position: {loss}")).into());
    }
    // What was being read beside the stream is still owed.
    let earlier = stored.filter(|stored| !stored.in_copy).map(|stored| stored.ledger).unwrap_or_default();
    for found in listing.collections {
        let name = found.name.to_string();
        let is_cut_short = given.cut_short.contains(&name);
        if is_cut_short {
            notes.push(format!("an incremental snapshot of {name} was not finished, so all of it is read again"));
        }
        let unread = if in_copy || is_cut_short { Range::whole() } else { earlier.unread(&name).to_vec() };
        offset.ledger.edit().insert(name, Entry { id: found.id, unread });
    }
    offset.ledger.check_size()?;
    Ok(Adopted { offset: Some(offset.to_json()), notes })
}
