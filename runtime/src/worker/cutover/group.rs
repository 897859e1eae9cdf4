//! The cut-over of a Kafka consumer group.

use lockgate_log::{ConsumerGroup, Offsets};

use super::{Move, Report, offsets_at};
use crate::task::version_id;
use crate::worker::life::Departure;
use crate::worker::readers::{ReaderKind, offsets_in};
use crate::worker::{Control, Refusal};

impl Control<'_> {
    pub(super) async fn move_group(&mut self, step: &Move<'_>) -> Result<Report, Refusal> {
        let Move { worker, catalog, request, reader, from, to } = *step;
        let groups = worker.groups_reading(&[from, to]).await?;
        let group = groups.iter().find(|group| group.name == reader);
        let Some(group) =
            group.filter(|it| it.assigned.contains(from.topic()) || !offsets_in(it, from.topic()).is_empty())
        else {
            let readers = worker.readers_of(catalog, from, &groups).await?;
            let names: Vec<&str> = readers.iter().map(|reader| reader.name.as_str()).collect();
            let known =
                if names.is_empty() { "it has none".to_owned() } else { format!("it has {}", names.join(", ")) };
            return Err(Refusal::NotFound(format!("{reader} is no reader of {}; {known}", version_id(from))));
        };
        let replay = request.replay.unwrap_or(false);
        if let Some(made) = catalog.departure_of(group, from)
            && made.to == request.to
            && (made.replay || !replay)
            && !offsets_in(group, to.topic()).is_empty()
        {
            return step.report(ReaderKind::Group, made.replay, None, Vec::new()).await;
        }
        if !to.materialize() {
            return Err(step.refuse(format!("{} has no topic (materialize: false)", version_id(to))));
        }
        if group.members > 0 {
            return Err(step.refuse(format!("the group is running, with {} member(s). Stop them first", group.members)));
        }
        let mut notes = Vec::new();
        let offsets = step.offsets_for(group, replay, &mut notes).await?;
        notes.push(format!("start the group's consumers on topic {}", to.topic()));
        let report = step.report(ReaderKind::Group, replay, Some(&offsets), notes).await?;
        if !request.dry_run {
            self.confirm().await?;
            // Kafka refuses this if a member has joined since.
            worker.services.log.commit_group_offsets(reader, &offsets).await?;
            if catalog.histories.get(&version_id(to)).is_some_and(|history| history.departures.contains_key(reader)) {
                self.edit_history(to, |history| _ = history.departures.remove(reader)).await?;
            }
            let departure = Departure { to: request.to, replay, offsets: offsets_in(group, from.topic()) };
            self.edit_history(from, |history| _ = history.departures.insert(reader.to_owned(), departure)).await?;
        }
        Ok(report)
    }
}

impl Move<'_> {
    async fn offsets_for(
        &self,
        group: &ConsumerGroup,
        replay: bool,
        notes: &mut Vec<String>,
    ) -> Result<Offsets, Refusal> {
        self.check_filled().await?;
        let landing = self.landing(&group.offsets, notes).await?;
        let (search, to) = (self.search(self.to).await?, version_id(self.to));
        let mut places = match (landing, replay) {
            (Ok(places), false) => places,
            (Err(gap), false) => {
                return Err(self.refuse(format!("{gap}. Or rebuild its state from all of {to}, with --replay")));
            }
            (Ok(_), true) => search.starts(),
            (Err(gap), true) => {
                notes.push(format!(
                    "empty the group's own state before it starts, since {to} may not delete all that it holds: {}",
                    gap.cause
                ));
                search.starts()
            }
        };
        // Offsets that it has there already may stand for records that it still wants, but vouch for none.
        let (held, starts) = (offsets_in(group, &search.topic), search.starts());
        for (partition, (place, start)) in (0..).zip(places.iter_mut().zip(starts)) {
            *place = held.get(&partition).map_or(*place, |held| (*place).min(start.max(*held)));
        }
        if !held.is_empty() && !replay {
            notes.push(format!("it has offsets on {} already; each partition takes the earlier one", search.topic));
        }
        Ok(offsets_at(&search, places))
    }
}
