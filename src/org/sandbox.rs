//! What a script may do, and how much of it.

use std::cell::{Cell, RefCell};

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr, ImmutableString, Position};

/// Both are for one value.
pub const OPERATION_LIMIT: u64 = 100_000;
pub const DATA_LIMIT_MB: usize = 256;
const STRING_LIMIT: usize = 1 << 20;

type Checked<T> = Result<T, Box<EvalAltResult>>;

thread_local! {
    /// The bytes that the running script has handled.
    static HANDLED: Cell<usize> = const { Cell::new(0) };
    /// The variables that its closures hold.
    static CAPTURED: RefCell<Vec<Dynamic>> = const { RefCell::new(Vec::new()) };
}

/// Rhai is built without modules and clocks, which leaves printing and sleeping to take away.
pub fn engine() -> Engine {
    let mut engine = Engine::new();
    let refuse = |what: &str| Checked::<()>::Err(format!("a policy may not {what}").into());
    engine
        .register_fn("sleep", move |_: i64| refuse("sleep"))
        .register_fn("sleep", move |_: f64| refuse("sleep"))
        .register_fn("blob", move |_: i64| refuse("make a blob"))
        .register_fn("blob", move |_: i64, _: i64| refuse("make a blob"))
        .register_fn("replace", replace)
        .register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
            replace(text, &old.to_string(), new)
        });
    engine.on_print(|_| {}).on_debug(|_, _, _| {}).disable_symbol("eval");
    engine.set_strict_variables(true).set_max_operations(OPERATION_LIMIT);
    engine.set_max_call_levels(8).set_max_expr_depths(32, 32);
    engine.set_max_string_size(STRING_LIMIT).set_max_array_size(100_000).set_max_map_size(100_000);
    // Rhai limits each value, but not their number, nor what is in closures and the keys of maps.
    // To be kept in any of those, a value must be read from a variable.
    #[expect(deprecated, reason = "Rhai marks it so only because it may change")]
    engine.on_var(|name, _, context| {
        let Some(variable) = context.scope().get(name) else { return Ok(None) };
        if variable.is_shared() {
            CAPTURED.with_borrow_mut(|captured| captured.push(variable.clone()));
        }
        HANDLED.set(HANDLED.get() + variable.read_lock::<Dynamic>().map_or(0, |it| bytes(&it)));
        match HANDLED.get() >> 20 < DATA_LIMIT_MB {
            true => Ok(None),
            false => Err(EvalAltResult::ErrorTooManyOperations(Position::NONE).into()),
        }
    });
    engine
}

/// Runs a script for one value, and then frees the closures that hold each other.
pub fn run<T>(script: impl FnOnce() -> T) -> T {
    HANDLED.set(0);
    let answer = script();
    for mut variable in CAPTURED.take() {
        variable.write_lock::<Dynamic>().into_iter().for_each(|mut it| *it = Dynamic::UNIT);
    }
    answer
}

/// Rhai's own measures the result only once it has made it.
fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Checked<()> {
    if text.matches(old).count().saturating_mul(new.len()) > STRING_LIMIT {
        let what = "Length of string".to_owned();
        return Err(EvalAltResult::ErrorDataTooLarge(what, Position::NONE).into());
    }
    if !text.is_empty() {
        *text = text.replace(old, new).into();
    }
    Ok(())
}

/// About what a copy takes. A variable that a closure holds is shared, and not copied.
fn bytes(value: &Dynamic) -> usize {
    const BOX: usize = 64;
    let held = if value.is_shared() {
        0
    } else if let Ok(text) = value.as_immutable_string_ref() {
        text.len()
    } else if let Ok(items) = value.as_array_ref() {
        BOX + items.iter().map(bytes).sum::<usize>()
    } else if let Ok(map) = value.as_map_ref() {
        map.iter().map(|(key, value)| BOX + key.len() + bytes(value)).sum()
    } else if let Some(function) = value.read_lock::<FnPtr>() {
        2 * BOX + function.iter_curry().map(bytes).sum::<usize>()
    } else {
        value.as_blob_ref().map_or(0, |blob| blob.len())
    };
    size_of::<Dynamic>() + held
}
