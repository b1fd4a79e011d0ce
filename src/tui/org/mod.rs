//! The Org screen.

use super::view::View;

pub static VIEW: View = View { name: "Org", ..View::BLANK };

#[derive(Default)]
pub struct State {}
