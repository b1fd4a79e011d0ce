//! A panic ends neither the console nor the work beside it.

use super::{Console, SIZES};
use crate::tui::keys::action;
use crate::tui::view::View;

static BROKEN: View = View {
    name: "Broken",
    actions: &[&[action("break", "b", "break", "panic", |_| panic!("the key broke"))]],
    draw: |_, _, _| panic!("the drawing broke"),
    ..View::BLANK
};
static STUCK: View =
    View { name: "Stuck", refreshed: |_| panic!("the refresh broke"), ..View::BLANK };

#[test]
fn a_panic_in_a_screen_a_key_or_a_job_is_shown_and_the_rest_goes_on() {
    let mut console = Console::demo(4);
    console.app.show(&BROKEN).unwrap();
    let screen = console.keys("b").screen(SIZES[0]);
    for words in ["fleet > broken", "cannot be drawn", "the drawing broke", "the key broke"] {
        assert!(screen.contains(words), "no {words} in:\n{screen}");
    }
    console.app.show(&STUCK).unwrap();
    assert!(console.keys("j").screen(SIZES[0]).contains("this screen is out of date"));

    console.keys("1");
    let solve = |is_sound: bool| async move {
        assert!(is_sound, "the job broke");
        anyhow::Ok(())
    };
    console.app.start("solving", |_, _| solve(false), |_, ()| Ok(()));
    console.app.start(
        "applying",
        |_, _| solve(true),
        |app, ()| app.back().map(|_| app.frozen = true),
    );
    console.settle();
    assert!(console.app.jobs.is_empty() && console.app.frozen);
    assert!(console.screen(SIZES[0]).contains("the job broke"));
}
