//! The built-in schema registry, the client of an outside one, and the converters.

mod built_in;
mod converter;
mod outside;
mod printer;
mod registry;
mod routes;
#[cfg(test)]
mod tests;
mod wire;

pub use converter::{CONVERTER_CLASSES, Converter, Decoder, Encoder, Side, converter_options};
pub use printer::Printer;
pub use registry::Registry;
pub use wire::WireEncoder;
