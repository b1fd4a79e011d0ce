//! Recordings: JSON Lines of what nodes showed.

use std::io::{self, Write};

use crate::model::Observation;

pub fn write_header(out: &mut impl Write) -> io::Result<()> {
    todo!()
}

pub fn write_line(out: &mut impl Write, seen: &Observation) -> io::Result<()> {
    todo!()
}
