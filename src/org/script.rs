//! A site's own policies: `org/NAME.rhai`, each with a `fn settle(unit, sources)`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rhai::{AST, Array, CallFnOptions, Dynamic, Engine, EvalAltResult, Map, Scope};

use super::policy::{BuiltIn, Settlement, Unsettled};
use super::sandbox::{self, DATA_LIMIT_MB, OPERATION_LIMIT};
use super::{OrgError, Organization, Property, UnitId, Value, ValueKind};
use crate::model::{Diagnostic, RuleFiles, TextFile};

/// Only the part that is used takes memory.
const STACK_BYTES: usize = 128 << 20;

/// A compiled policy, with the limits that keep it from running away.
pub struct Script {
    pub name: String,
    pub path: String,
    engine: Engine,
    program: AST,
    /// Once it has hit the limit, it is not left to do so again for every other unit.
    runaway: AtomicBool,
}

/// The scripts, by the names of their policies.
pub fn files(rules: &RuleFiles) -> impl Iterator<Item = (&str, &TextFile)> {
    rules.files("org").filter_map(|(name, file)| Some((name.strip_suffix(".rhai")?, file)))
}

/// The comment on its first line.
pub fn summary(file: &TextFile) -> &str {
    file.text.lines().next().and_then(|line| line.strip_prefix("//")).unwrap_or(&file.path).trim()
}

/// What is wrong with the scripts, as far as it shows without an organization.
pub fn check_scripts(rules: &RuleFiles) -> Vec<Diagnostic> {
    files(rules).filter_map(|(name, file)| Script::compile(name, file).err()).collect()
}

/// Rhai measures and drops a value by recursion, and a script can nest one a level an operation.
pub(super) fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, OrgError> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|why| OrgError::Refused(format!("cannot run a script: {why}")))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

impl Script {
    pub fn compile(name: &str, file: &TextFile) -> Result<Self, Diagnostic> {
        if BuiltIn::named(name).is_some() {
            return Err(file.error(
                0..0,
                &format!("`{name}` is a built-in policy"),
                "rename the file",
            ));
        }
        // The sandbox cannot count what `curry` copies from `this`, so a script has one or the other.
        let without = |word: &str| {
            let mut engine = sandbox::engine();
            engine.disable_symbol(word).compile(&file.text).map(|program| (engine, program))
        };
        let (engine, program) = without("curry").or_else(|_| without("this")).map_err(|error| {
            let (line, column) = (error.1.line().unwrap_or(1), error.1.position().unwrap_or(1));
            let lines = file.text.split_inclusive('\n').take(line - 1);
            let at = lines.map(str::len).sum::<usize>() + column - 1;
            file.error(at..at + 1, &error.0.to_string(), "")
        })?;
        if !program.iter_functions().any(|it| it.name == "settle" && it.params.len() == 2) {
            return Err(file.error(0..0, "a policy needs a `fn settle(unit, sources)`", ""));
        }
        let (name, path) = (name.to_owned(), file.path.clone());
        Ok(Self { name, path, engine, program, runaway: AtomicBool::new(false) })
    }

    pub fn settle(
        &self,
        organization: &Organization,
        property: &Property,
        unit: UnitId,
        offers: &[(UnitId, &Value)],
    ) -> Settlement {
        let fail = |why: String| Unsettled::Script(why.into());
        let runaway = || {
            fail(format!(
                "{} took over {OPERATION_LIMIT} operations, or handled over {DATA_LIMIT_MB} MB",
                self.path
            ))
        };
        if self.runaway.load(Relaxed) {
            return Err(runaway());
        }
        let described = |unit: UnitId, field: &str, value: Dynamic| {
            let stated = organization.properties.iter().filter_map(|property| {
                Some(((*property.name).into(), to_script(&property.stated(unit)?.value)))
            });
            let fields = [
                ("name", organization.name(unit).into()),
                ("stated", Dynamic::from_map(stated.collect())),
                (field, value),
            ];
            Dynamic::from_map(Map::from(fields.map(|(name, value)| (name.into(), value))))
        };
        let sources =
            offers.iter().map(|(unit, value)| described(*unit, "value", to_script(value)));
        let arguments =
            (described(unit, "property", (*property.name).into()), sources.collect::<Array>());
        let (options, mut scope) = (CallFnOptions::new().eval_ast(false), Scope::new());
        let answer: Result<Dynamic, _> = sandbox::run(|| {
            let (engine, program) = (&self.engine, &self.program);
            let answer =
                engine.call_fn_with_options(options, &mut scope, program, "settle", arguments);
            answer.map(Dynamic::flatten)
        });
        let answer = answer.map_err(|error| match error.unwrap_inner() {
            EvalAltResult::ErrorTooManyOperations(_) => {
                self.runaway.store(true, Relaxed);
                runaway()
            }
            EvalAltResult::ErrorRuntime(thrown, at) => {
                fail(format!("{thrown} ({}:{})", self.path, at.line().unwrap_or(1)))
            }
            other => fail(format!("{}: {other}", self.path)),
        })?;
        let value = from_script(&answer, property.kind).filter(|it| it.kind() == property.kind);
        value.ok_or_else(|| {
            fail(format!("{} gave `{answer:?}`, which is not {}", self.path, property.kind.noun()))
        })
    }
}

fn to_script(value: &Value) -> Dynamic {
    match value {
        Value::Amount(_, amount) => (*amount).into(),
        Value::Boolean(truth) => (*truth).into(),
        Value::Text(text) => (**text).into(),
        Value::List(items) => Dynamic::from_array(items.iter().map(to_script).collect()),
    }
}

fn from_script(answer: &Dynamic, kind: ValueKind) -> Option<Value> {
    if kind == ValueKind::List {
        let items = answer.as_array_ref().ok()?;
        let items = items.iter().map(|item| from_script(item, ValueKind::Number));
        return items.collect::<Option<Vec<_>>>().map(Value::list);
    }
    let number = answer.as_float().or(answer.as_int().map(|whole| whole as f64)).ok();
    let amount = number.filter(|&number| kind.is_amount() && number > f64::NEG_INFINITY);
    amount
        .map(|amount| Value::Amount(kind, amount))
        .or(answer.as_bool().ok().map(Value::Boolean))
        .or(answer.as_immutable_string_ref().ok().map(|text| Value::Text(text.as_str().into())))
}
