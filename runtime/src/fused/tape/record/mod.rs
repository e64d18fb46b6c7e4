//! Turns the steps of a binding into a tape. It looks at no cell.

mod flat;
mod passes;

use fusedml_kernel::bind::{Extent, Form, Graph, NodeId, Op, Sparsity, Step};
use fusedml_kernel::simd::MAX_WIDTH;
use fusedml_kernel::{Plan, Term, TermId};

use super::{Action, BASES, Bound, Cells, Loop, NUMBERS, Number, Outcome, STREAMS, Slot, Tape, Value, View, is_small};
use crate::fused::loops::Loops;
use crate::fused::operator::Binding;
use crate::fused::staged::Staged;
use crate::{Element, Settings};

#[derive(Clone, Copy)]
enum Known {
    Number(Number),
    Matrix(View),
}

struct Recorder<'a, T: Element> {
    graph: &'a Graph,
    tape: Tape<T>,
    known: Vec<Option<Known>>,
    numbers: usize,
    /// For each base: the one that it is a window of, or itself.
    origins: Vec<u8>,
    /// For each base, when an action last touched its cells: twice the action's position, and one more unless it is a
    /// loop that takes each cell in turn. And the position of the first that did.
    last_use: Vec<usize>,
    first_use: Vec<Option<usize>>,
    /// Whether any scratch memory has the size of a matrix.
    has_tiles: bool,
}

impl<T: Element> Tape<T> {
    /// None if the binding is large, or has a sparse or an empty value or a sequence.
    pub fn record(settings: &Settings, plan: &Plan, binding: &Binding<T>, loops: &Loops<T>) -> Option<Self> {
        let graph = &binding.graph;
        let (inputs, outputs) = (binding.input_shapes().len(), graph.outputs.len());
        let is_streamed = |&(id, by_rows): &(NodeId, bool)| by_rows && !is_small(settings, graph[id].cells(), 0);
        let is_unfit = |id: NodeId| graph[id].cells() == 0 || graph.edges(id).any(|edge| is_streamed(&edge));
        if binding.has_sparse_input() || (0..graph.nodes.len() as NodeId).any(is_unfit) {
            return None;
        }
        let bases = Some(1 + inputs + outputs).filter(|&bases| bases <= BASES && outputs <= STREAMS)?;
        let stage = |pass, forms: &[Form]| Staged::new(graph, pass, forms, &Sparsity::default(), loops);
        let (inputs, outputs, bounds, actions, scratch_cells, evaluator, cells, work, is_flat) = Default::default();
        let mut recorder = Recorder {
            graph,
            tape: Self { inputs, outputs, bounds, actions, scratch_cells, evaluator, cells, work, is_flat },
            known: vec![None; graph.nodes.len()],
            numbers: 0,
            origins: (0..bases as u8).collect(),
            last_use: vec![0; bases],
            first_use: vec![None; bases],
            has_tiles: false,
        };
        recorder.take_inputs(binding.input_shapes())?;
        plan.terms
            .iter()
            .zip(&binding.extents)
            .try_for_each(|(&term, &extent)| recorder.bound(plan, term, extent, binding))?;
        for (step, _) in &binding.steps {
            match step {
                Step::Alone(id) => recorder.alone(*id)?,
                Step::Pass(pass) => {
                    let forms = pass.leaves.iter().map(|&id| recorder.value(id).map(Known::form));
                    let staged = stage(pass, &forms.collect::<Option<Vec<_>>>()?);
                    recorder.pass(pass, &staged)?;
                }
            }
        }
        recorder.give_outputs()?;
        let Tape { cells, scratch_cells, work, .. } = recorder.tape;
        is_small(settings, cells.max(scratch_cells / 2), work).then(|| recorder.finish(plan, &binding.extents))
    }

    /// Where a call finds a term that gives a bound or a size.
    fn number(&self, plan: &Plan, id: TermId) -> Option<Number> {
        match plan.term(id) {
            Term::Const(x) => Some(Number::Literal(x.0)),
            Term::Input(index) if let Value::Number(slot) = self.inputs[index as usize] => Some(Number::In(slot)),
            _ => None,
        }
    }
}

impl Known {
    fn form(self) -> Form {
        match self {
            Self::Number(_) => Form::Scalar,
            Self::Matrix(x) if x.is_packed() => Form::Packed,
            Self::Matrix(x) if x.strides[1] == 1 => Form::Rows,
            Self::Matrix(_) => Form::Strided,
        }
    }
}

impl Cells {
    /// Takes the first cells away.
    fn split_off(&mut self, len: usize) -> Self {
        let first = Self { len, ..*self };
        (self.offset, self.len) = (self.offset + len, self.len - len);
        first
    }
}

impl View {
    fn row_major(cells: Cells, shape: (usize, usize)) -> Self {
        Self { cells, shape, strides: [shape.1 as isize, 1] }
    }

    fn transposed(self) -> Self {
        Self { shape: (self.shape.1, self.shape.0), strides: [self.strides[1], self.strides[0]], ..self }
    }

    fn is_packed(self) -> bool {
        let (rows, cols) = self.shape;
        (cols == 1 || self.strides[1] == 1) && (rows == 1 || self.strides[0] == cols as isize)
    }
}

impl<T: Element> Recorder<'_, T> {
    fn take_inputs(&mut self, shapes: impl Iterator<Item = (usize, usize)>) -> Option<()> {
        for shape in shapes {
            let value = if shape == (1, 1) { Value::Number(self.new_slot()?) } else { Value::Matrix(shape) };
            self.tape.inputs.push(value);
        }
        Some(())
    }

    fn bound(&mut self, plan: &Plan, term: Term, extent: Extent, binding: &Binding<T>) -> Option<()> {
        let number = |id| self.tape.number(plan, id);
        let span =
            |first, last, len, extent| Some(Bound::Span { first: number(first)?, last: number(last)?, len, extent });
        let bounds = match term {
            Term::Rows { x, first, last } => vec![span(first, last, extent.rows, binding.extents[x as usize].rows)?],
            Term::Cols { x, first, last } => vec![span(first, last, extent.cols, binding.extents[x as usize].cols)?],
            Term::Fill { rows, cols, .. } => {
                vec![Bound::Size(number(rows)?, extent.rows), Bound::Size(number(cols)?, extent.cols)]
            }
            Term::Seq { .. } => return None,
            _ => Vec::new(),
        };
        self.tape.bounds.extend(bounds);
        Some(())
    }

    fn new_slot(&mut self) -> Option<Slot> {
        self.numbers += 1;
        (self.numbers <= NUMBERS).then(|| self.numbers as Slot - 1)
    }

    fn vector(&mut self) -> Cells {
        let offset = self.tape.scratch_cells;
        self.tape.scratch_cells += MAX_WIDTH;
        Cells { base: 0, offset, len: MAX_WIDTH }
    }

    fn scratch(&mut self, len: usize) -> Cells {
        let offset = self.tape.scratch_cells;
        self.tape.scratch_cells = offset.saturating_add(len.next_multiple_of(MAX_WIDTH));
        self.has_tiles = true;
        Cells { base: 0, offset, len }
    }

    /// Where a stored node goes: straight into its output, if it is one.
    fn home(&mut self, id: NodeId) -> Cells {
        let len = self.graph[id].cells();
        self.tape.cells = self.tape.cells.max(len);
        match self.graph.outputs.iter().position(|&output| output == (id, false)).filter(|_| len > 1) {
            Some(index) => self.output(index),
            None => self.scratch(len),
        }
    }

    fn output(&self, index: usize) -> Cells {
        let len = self.graph[self.graph.outputs[index].0].cells();
        Cells { base: (1 + self.tape.inputs.len() + index) as u8, offset: 0, len }
    }

    /// Adds an action that touches these cells.
    fn push(&mut self, action: Action<T>, touched: impl IntoIterator<Item = Cells>) {
        let at = self.tape.actions.len();
        for Cells { base, .. } in touched {
            let is_in_turn = matches!(&action, Action::Loop(cell_loop) if cell_loop.takes_in_turn(base, &self.origins));
            let origin = usize::from(self.origins[usize::from(base)]);
            self.last_use[origin] = self.last_use[origin].max(2 * at + usize::from(!is_in_turn));
            self.first_use[origin].get_or_insert(at);
        }
        self.tape.actions.push(action);
    }

    fn value(&mut self, id: NodeId) -> Option<Known> {
        if let Some(known) = self.known[id as usize] {
            return Some(known);
        }
        let node = self.graph[id];
        let view = match node.op {
            Op::Literal(x) | Op::Size(x) => return Some(Known::Number(Number::Literal(x.0))),
            Op::Input(index) => match self.tape.inputs[index] {
                Value::Number(slot) => return Some(Known::Number(Number::In(slot))),
                Value::Matrix(shape) => {
                    View::row_major(Cells { base: 1 + index as u8, offset: 0, len: node.cells() }, shape)
                }
                Value::Sliced => return None,
            },
            Op::Transposed(of) | Op::RowWindow(of, _) | Op::ColWindow(of, _) => match (self.value(of)?, node.op) {
                (Known::Matrix(x), Op::RowWindow(_, first)) => self.rows(x, first, node.rows)?,
                (Known::Matrix(x), Op::ColWindow(_, first)) => {
                    self.rows(x.transposed(), first, node.cols)?.transposed()
                }
                (Known::Matrix(x), _) => x.transposed(),
                (number, _) => return Some(number),
            },
            _ => unreachable!("the schedule stores a node before it is read"),
        };
        self.keep(id, view)
    }

    /// Notes where a node is. A single cell becomes a number.
    fn keep(&mut self, id: NodeId, view: View) -> Option<Known> {
        let mut known = Known::Matrix(view);
        if view.shape == (1, 1) {
            let slot = self.new_slot()?;
            self.push(Action::Read(slot, view.cells), [view.cells]);
            known = Known::Number(Number::In(slot));
        }
        Some(*self.known[id as usize].insert(known))
    }

    fn rows(&mut self, x: View, first: NodeId, rows: usize) -> Option<View> {
        let (first, base) = (self.slot(first)?, Some(self.origins.len()).filter(|&base| base < BASES)? as u8);
        self.origins.push(self.origins[usize::from(x.cells.base)]);
        self.push(Action::Window { base, from: x.cells, first, stride: x.strides[0] }, []);
        Some(View { cells: Cells { base, offset: 0, len: rows * x.shape.1 }, shape: (rows, x.shape.1), ..x })
    }

    fn number(&mut self, id: NodeId) -> Option<Number> {
        if let Known::Number(number) = self.value(id)? { Some(number) } else { None }
    }

    fn slot(&mut self, id: NodeId) -> Option<Slot> {
        match self.number(id)? {
            Number::In(slot) => Some(slot),
            Number::Literal(x) => self.new_slot().inspect(|&slot| self.push(Action::Set(slot, x), [])),
        }
    }

    /// Writes a node, or as many copies of its one row as fit.
    fn copy(&mut self, to: Cells, id: NodeId) -> Option<()> {
        self.tape.cells = self.tape.cells.max(to.len);
        match self.value(id)? {
            Known::Number(x) => self.push(Action::Fill(to, x), [to]),
            Known::Matrix(x) if x.cells.len == to.len => self.push(Action::Copy(to, x), [to, x.cells]),
            Known::Matrix(View { cells, shape: (_, cols), strides }) => {
                let repeated = View { cells, shape: (to.len / cols, cols), strides: [0, strides[1]] };
                self.push(Action::Copy(to, repeated), [to, cells]);
            }
        }
        Some(())
    }

    fn packed(&mut self, id: NodeId) -> Option<Cells> {
        if let Known::Matrix(x) = self.value(id)?
            && x.is_packed()
        {
            return Some(x.cells);
        }
        let copy = self.scratch(self.graph[id].cells());
        self.copy(copy, id).map(|()| copy)
    }

    fn alone(&mut self, id: NodeId) -> Option<()> {
        match self.graph[id].op {
            Op::Cell(term) => {
                let mut slots =
                    term.operands().map(|operand| self.slot(operand)).collect::<Option<Vec<_>>>()?.into_iter();
                let slot = self.new_slot()?;
                self.push(Action::Compute(slot, term.map(|_| slots.next().unwrap_or_default().into())), []);
                self.known[id as usize] = Some(Known::Number(Number::In(slot)));
            }
            Op::Fill(value) => {
                let to = self.home(id);
                self.copy(to, value)?;
                self.keep(id, View::row_major(to, self.graph[id].shape()))?;
            }
            _ => return None,
        }
        Some(())
    }

    fn give_outputs(&mut self) -> Option<()> {
        for (index, &(id, is_scalar)) in self.graph.outputs.iter().enumerate() {
            let to = self.output(index);
            let value = if is_scalar { Value::Number(self.slot(id)?) } else { Value::Matrix(self.graph[id].shape()) };
            if !is_scalar && self.first_use[usize::from(to.base)].is_none() {
                self.copy(to, id)?;
            }
            self.tape.outputs.push(Outcome { value, may_replace: Vec::new(), is_from_loop: false });
        }
        let Tape { inputs, outputs, actions, .. } = &mut self.tape;
        for (output, written) in outputs.iter_mut().zip(&self.first_use[1 + inputs.len()..]) {
            let Some(written) = *written else { continue };
            let is_dead = |&input: &usize| inputs[input] == output.value && self.last_use[1 + input] <= 2 * written;
            output.may_replace = (0..inputs.len()).filter(is_dead).collect();
            output.is_from_loop = matches!(actions[written], Action::Loop(_));
        }
        Some(())
    }

    fn finish(self, plan: &Plan, extents: &[Extent]) -> Tape<T> {
        let mut tape = self.tape;
        if !self.has_tiles {
            tape.flatten(plan, extents);
        }
        let mut evaluator_cells = 0;
        for action in &tape.actions {
            if let Action::Loop(cell_loop) = action {
                evaluator_cells = cell_loop.kernel.scratch_cells().max(evaluator_cells);
            }
        }
        tape.evaluator = Cells { base: 0, offset: tape.scratch_cells, len: evaluator_cells };
        tape.scratch_cells = tape.scratch_cells.saturating_add(evaluator_cells);
        tape
    }
}

impl<T: Element> Loop<T> {
    /// Whether it reads the cells of this base only as it writes the same cells of its outputs.
    fn takes_in_turn(&self, base: u8, origins: &[u8]) -> bool {
        let origin = origins[usize::from(base)];
        let mut streams = self.inputs.iter().filter(|input| origins[usize::from(input.0.base)] == origin);
        streams.all(|&(cells, step, row_step)| {
            cells == Cells { base: origin, offset: 0, len: self.rows * self.len }
                && step == 1
                && (self.rows == 1 || row_step == self.len as isize)
        })
    }
}
