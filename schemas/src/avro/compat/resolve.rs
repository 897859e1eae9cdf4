//! Avro's schema resolution, as a check.
//!
//! Each written type meets exactly one of the reader's: in a union, the branch that a reader would
//! pick. So nothing is tried and undone, and a pair of records needs one visit, however often it
//! is used and whatever cycles it lies on. Its faults are reported under its shortest path.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem::discriminant;

use super::fault::{Fault, LISTED_SYMBOLS};
use crate::avro::{AvroField, AvroSchema, Logical, Node, NodeId, Shape};

/// Types that share names can pair up quadratically. These bound one comparison's work and report.
const MAX_STEPS: usize = 5_000_000;
const MAX_FAULTS: usize = 2_000;

/// Each place where `reader` fails on, or misreads, data that `writer` allows. It adds its work to `steps`.
pub(super) fn faults<'a>(
    reader: &'a AvroSchema,
    writer: &'a AvroSchema,
    steps: &mut usize,
) -> Vec<(String, Fault<'a>)> {
    let mut walk = Walk {
        reader,
        writer,
        pending: VecDeque::from([(reader.root, writer.root, None)]),
        segments: Vec::new(),
        records_seen: HashSet::new(),
        enums_seen: HashMap::new(),
        steps: 0,
        faults: Vec::new(),
    };
    while let Some((read, written, at)) = walk.pending.pop_front() {
        if walk.steps > MAX_STEPS || walk.faults.len() > MAX_FAULTS {
            walk.faults.push((String::new(), Fault::TooIntricate));
            break;
        }
        walk.choose_branches(read, written, at);
    }
    *steps += walk.steps;
    walk.faults
}

/// The last segment of a path, as an index into `Walk::segments`; `None` at the root.
type Path = Option<usize>;

const ITEMS: &str = "[]";
const VALUES: &str = "{}";

struct Walk<'a> {
    reader: &'a AvroSchema,
    writer: &'a AvroSchema,
    pending: VecDeque<(NodeId, NodeId, Path)>,
    segments: Vec<(Path, &'a str)>,
    records_seen: HashSet<(NodeId, NodeId)>,
    /// The symbols that the reader lacks.
    enums_seen: HashMap<(NodeId, NodeId), Vec<&'a str>>,
    steps: usize,
    faults: Vec<(String, Fault<'a>)>,
}

impl<'a> Walk<'a> {
    fn choose_branches(&mut self, read: NodeId, written: NodeId, at: Path) {
        let (reads, writes) = (branches(self.reader, &read), branches(self.writer, &written));
        self.steps += reads.len() * writes.len();
        if self.steps > MAX_STEPS {
            return self.report(at, Fault::TooIntricate);
        }
        // With one type on each side, null apart, a mismatch is a change of that type.
        let sole_pair = sole_type(self.reader, reads).zip(sole_type(self.writer, writes));
        for &written in writes {
            let node = self.writer.node(written);
            let ranked = reads.iter().filter_map(|&read| Some((rank(self.reader.node(read), node)?, read)));
            match (ranked.min_by_key(|(rank, _)| *rank), sole_pair) {
                (Some((_, read)), _) => self.compare(read, written, at),
                (None, Some((read, sole))) if sole == written => self.mismatch(read, written, at),
                (None, _) => self.report(at, Fault::NoBranch(node)),
            }
        }
    }

    fn mismatch(&mut self, read_id: NodeId, written_id: NodeId, at: Path) {
        let (read, written) = (self.reader.node(read_id), self.writer.node(written_id));
        match (read.shape.name(), written.shape.name()) {
            (Some(new_name), Some(name)) if same_kind(read, written) => {
                self.report(at, Fault::Renamed { read: &new_name.full, written: &name.full });
                self.compare(read_id, written_id, at);
            }
            _ => self.report(at, Fault::Retyped { read, written }),
        }
    }

    /// For two types of one kind, or a promotion.
    fn compare(&mut self, read_id: NodeId, written_id: NodeId, at: Path) {
        let (read, written) = (self.reader.node(read_id), self.writer.node(written_id));
        match (&read.shape, &written.shape) {
            (Shape::Array(read), Shape::Array(written)) => self.descend(*read, *written, at, ITEMS),
            (Shape::Map(read), Shape::Map(written)) => self.descend(*read, *written, at, VALUES),
            (Shape::Record { fields: read, .. }, Shape::Record { fields: written, .. }) => {
                let first_visit = self.records_seen.insert((read_id, written_id));
                if first_visit {
                    self.compare_fields(read, written, at);
                }
            }
            (Shape::Enum { symbols: known, default: None, .. }, Shape::Enum { symbols, .. }) => {
                let unknown = self.enums_seen.entry((read_id, written_id)).or_insert_with(|| {
                    self.steps += known.len() + symbols.len();
                    let known: HashSet<_> = known.iter().collect();
                    let unknown = symbols.iter().filter(|symbol| !known.contains(symbol));
                    unknown.map(String::as_str).take(LISTED_SYMBOLS + 1).collect()
                });
                if !unknown.is_empty() {
                    let fault = Fault::UnknownSymbols(unknown.clone());
                    self.report(at, fault);
                }
            }
            (Shape::Fixed { size: one, .. }, Shape::Fixed { size: other, .. }) if one != other => {
                self.report(at, Fault::Retyped { read, written });
            }
            _ if !keeps_meaning(read, written) => self.report(at, Fault::Misread { read, written }),
            _ => {}
        }
    }

    fn compare_fields(&mut self, read: &'a [AvroField], written: &'a [AvroField], at: Path) {
        self.steps += written.len();
        let by_name: HashMap<_, _> = written.iter().map(|field| (&field.name, field)).collect();
        for field in read {
            self.steps += 1 + field.aliases.len();
            let mut sources = [&field.name].into_iter().chain(&field.aliases).filter_map(|name| by_name.get(name));
            let fault = match sources.next() {
                None if field.default.is_some() => continue,
                None => Fault::NoDefault,
                Some(source) => match sources.find(|other| other.name != source.name) {
                    Some(other) => Fault::TwoSources(&source.name, &other.name),
                    None => {
                        self.descend(field.node, source.node, at, &field.name);
                        continue;
                    }
                },
            };
            let path = self.extend(at, &field.name);
            self.report(path, fault);
        }
    }

    fn descend(&mut self, read: NodeId, written: NodeId, at: Path, segment: &'a str) {
        let path = self.extend(at, segment);
        self.pending.push_back((read, written, path));
    }

    fn extend(&mut self, at: Path, segment: &'a str) -> Path {
        self.segments.push((at, segment));
        Some(self.segments.len() - 1)
    }

    fn report(&mut self, at: Path, fault: Fault<'a>) {
        let upwards: Vec<_> = std::iter::successors(at, |&index| self.segments[index].0).collect();
        let mut path = String::new();
        for segment in upwards.into_iter().rev().map(|index| self.segments[index].1) {
            if !path.is_empty() && segment != ITEMS && segment != VALUES {
                path.push('.');
            }
            path.push_str(segment);
        }
        self.steps += path.len();
        self.faults.push((path, fault));
    }
}

/// A union's branches, or else the type itself.
fn branches<'a>(schema: &'a AvroSchema, id: &'a NodeId) -> &'a [NodeId] {
    match &schema.node(*id).shape {
        Shape::Union(branches) => branches,
        _ => std::slice::from_ref(id),
    }
}

fn sole_type(schema: &AvroSchema, branches: &[NodeId]) -> Option<NodeId> {
    let mut types = branches.iter().copied().filter(|&id| schema.node(id).shape != Shape::Null);
    types.next().filter(|_| types.next().is_none())
}

/// How well `read` suits `written`, best first; `None` if not at all.
fn rank(read: &Node, written: &Node) -> Option<u8> {
    if !same_kind(read, written) {
        let promotes = matches!(
            (&written.shape, &read.shape),
            (Shape::Int, Shape::Long)
                | (Shape::Int | Shape::Long, Shape::Float)
                | (Shape::Int | Shape::Long | Shape::Float, Shape::Double)
                | (Shape::String, Shape::Bytes)
                | (Shape::Bytes, Shape::String)
        );
        return promotes.then_some(3);
    }
    match read.shape.name().zip(written.shape.name()) {
        None => Some(0),
        Some((read, written)) if read.full == written.full => Some(0),
        Some((read, written)) if read.aliases.contains(&written.full) => Some(1),
        Some((read, written)) => (read.full.rsplit('.').next() == written.full.rsplit('.').next()).then_some(2),
    }
}

fn same_kind(one: &Node, other: &Node) -> bool {
    discriminant(&one.shape) == discriminant(&other.shape)
}

/// Java's checker ignores logical types, and so lets 1.50 be read as 15.0.
fn keeps_meaning(read: &Node, written: &Node) -> bool {
    match (read.logical, written.logical) {
        (Some(Logical::Decimal { scale: one, .. }), Some(Logical::Decimal { scale: other, .. })) => one == other,
        (None, Some(Logical::Uuid)) => true,
        (one, other) => one == other,
    }
}
