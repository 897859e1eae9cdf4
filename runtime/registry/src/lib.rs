//! The built-in schema registry, the client of an outside one, and the converters.

mod built_in;
mod converter;
mod outside;
mod printer;
mod references;
mod registry;
mod routes;
mod subjects;
#[cfg(test)]
mod tests;
mod wire;

pub use built_in::{Errand, Peers, Standstill};
pub use converter::{
    Converter, Decoder, Encoder, HeaderCodec, HeaderConverter, bytes_datum, converter_classes, converter_options,
};
pub use lockgate_connector::transform::Side;
pub use printer::Printer;
pub use registry::Registry;
pub use subjects::{Subjects, Verdict};
pub use wire::WireEncoder;
