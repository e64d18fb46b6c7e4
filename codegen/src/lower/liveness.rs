//! Which variables a branch or a loop hands on. Only those become its results.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::source::Span;
use crate::syntax::{self, ExprKind, Statement, StatementKind};

/// Ordered, so that the same script always gives the same IR.
pub type Names = BTreeSet<Rc<str>>;

/// The facts about each compound statement, by its span.
#[derive(Default)]
pub struct Liveness(FxHashMap<Span, Rc<Flow>>);

#[derive(Clone, Default)]
pub struct Flow {
    /// What it may read before it assigns it.
    pub reads: Names,
    /// What it assigns on some path.
    pub writes: Names,
    /// What it assigns on every path.
    pub kills: Names,
    /// Those of its writes that may be read after it.
    pub outlives: Names,
    /// Of a loop: those of its writes that the next iteration may read.
    pub repeats: Names,
}

impl Liveness {
    pub fn of(body: &[Statement], results: Names) -> Self {
        let mut liveness = Self::default();
        liveness.summarise(body);
        liveness.propagate(body, results);
        liveness
    }

    pub fn flow(&self, statement: &Statement) -> Rc<Flow> {
        self.0.get(&statement.span).cloned().unwrap_or_else(|| own_flow(statement).into())
    }

    fn summarise(&mut self, block: &[Statement]) -> Flow {
        let mut whole = Flow::default();
        for statement in block {
            let mut flow = own_flow(statement);
            let inner: Vec<_> = statement.blocks().map(|block| self.summarise(block)).collect();
            match (&statement.kind, &inner[..]) {
                (StatementKind::If(..), [then, otherwise]) => {
                    flow.kills = &then.kills & &otherwise.kills;
                    flow.reads.extend(&then.reads | &otherwise.reads);
                    flow.writes = &then.writes | &otherwise.writes;
                }
                (StatementKind::While(..), [body]) => {
                    flow.reads.extend(body.reads.iter().cloned());
                    flow.repeats = &flow.reads & &body.writes;
                    flow.writes = body.writes.clone();
                }
                (StatementKind::For(head), [body]) => {
                    let counter = Names::from([head.counter.text.clone()]);
                    let reads = &body.reads - &counter;
                    flow.writes = &body.writes | &counter;
                    flow.repeats = &reads & &flow.writes;
                    flow.reads.extend(reads);
                    // Without a step a loop runs at least once. A `parfor` keeps some of its writes to itself.
                    if head.step.is_none() && !head.parallel {
                        flow.kills = &body.kills | &counter;
                    }
                }
                _ => {}
            }
            whole.reads.extend(flow.reads.iter().filter(|name| !whole.kills.contains(*name)).cloned());
            whole.writes.extend(flow.writes.iter().cloned());
            whole.kills.extend(flow.kills.iter().cloned());
            if !inner.is_empty() {
                self.0.insert(statement.span, flow.into());
            }
        }
        whole
    }

    /// `live` need hold only those of the variables that the block assigns.
    fn propagate(&mut self, block: &[Statement], mut live: Names) {
        for statement in block.iter().rev() {
            if let Some(flow) = self.0.get_mut(&statement.span).map(Rc::make_mut) {
                flow.outlives = flow.writes.iter().filter(|name| live.contains(*name)).cloned().collect();
                let handed_on = &flow.outlives | &flow.repeats;
                statement.blocks().for_each(|block| self.propagate(block, handed_on.clone()));
            }
            let flow = self.flow(statement);
            flow.kills.iter().for_each(|name| _ = live.remove(name));
            live.extend(flow.reads.iter().cloned());
        }
    }
}

/// What a statement does outside its blocks.
fn own_flow(statement: &Statement) -> Flow {
    let mut flow = Flow::default();
    own_reads(statement, &mut |name| _ = flow.reads.insert(name));
    flow.writes.extend(statement.targets().iter().map(|target| target.name.text.clone()));
    flow.kills = flow.writes.clone();
    flow
}

fn own_reads(statement: &Statement, visit: &mut impl FnMut(Rc<str>)) {
    let accumulates = matches!(statement.kind, StatementKind::Accumulate(..));
    let updated = statement.targets().iter().filter(|target| accumulates || target.index.is_some());
    updated.for_each(|target| visit(target.name.text.clone()));
    for expression in statement.expressions() {
        expression.walk(&mut |expression| match &expression.kind {
            ExprKind::Read(target) => visit(target.name.text.clone()),
            ExprKind::Call(name, args) if &*name.text == "exists" => {
                args.iter().filter_map(|arg| arg.value.string()).for_each(|name| visit(name.into()));
            }
            _ => {}
        });
    }
}

/// The variables that are read above every assignment to them, in the order of those reads.
pub fn free_variables(body: &[Statement], mut known: Names) -> Vec<Rc<str>> {
    let mut free = Vec::new();
    syntax::walk(body, &mut |statement| {
        own_reads(statement, &mut |name| free.extend(known.insert(name.clone()).then_some(name)));
        known.extend(statement.targets().iter().map(|target| target.name.text.clone()));
        if let StatementKind::For(head) = &statement.kind {
            known.insert(head.counter.text.clone());
        }
    });
    free
}
