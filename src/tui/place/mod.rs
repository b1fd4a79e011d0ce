//! The Place screen.

use super::view::View;

pub static VIEW: View = View { name: "Place", ..View::BLANK };

#[derive(Default)]
pub struct State {}
