//! The steps that stay within one frame.

use std::mem::take;

use fusedml_kernel::BinaryOp;
use fusedml_kernel::scalar::checked_int;
use fusedml_kernel::scalar_loop::Cells;
use fusedml_runtime::builtins::index;
use fusedml_runtime::flow::Counter;
use fusedml_runtime::{Result, Storage, Value};
use smallvec::SmallVec;

use super::code::{Code, Label, Reg, ScalarLoop, Step};
use super::machine::{Frame, Machine};
use super::registers::Registers;
use crate::engine::jit::Address;

/// A scalar loop tells the tiers of its work after this many iterations, counting those of the loops inside it.
const LAPS_PER_REPORT: u64 = 1024;
/// The work of a typical iteration on the VM.
const LAP_WORK: u64 = 400;
/// While its progress is shown, a compiled `for` returns after each such part of what remains, plus a few iterations.
const PROGRESS_STEPS: u64 = 100;
const MIN_SHARE: u64 = 16;

impl<'a> Machine<'a> {
    /// Takes steps within the frame, and returns the first one that it cannot take.
    pub fn straight(&mut self, frame: &mut Frame<'a>) -> Result<Step> {
        let mut next = frame.next;
        let outcome = self.steps(frame.code, &mut next, &mut frame.registers);
        frame.next = next;
        outcome
    }

    #[inline(always)]
    fn steps(&mut self, code: &Code, next: &mut usize, registers: &mut Registers) -> Result<Step> {
        let (steps, mut numbers) = (&code.steps[..], &mut registers.numbers[..]);
        macro_rules! int {
            ($reg:expr) => {
                numbers[$reg as usize] as i64
            };
        }
        macro_rules! double {
            ($reg:expr) => {
                f64::from_bits(numbers[$reg as usize])
            };
        }
        macro_rules! set {
            (int $reg:expr, $x:expr) => {
                numbers[$reg as usize] = $x as u64
            };
            ($reg:expr, $x:expr) => {
                numbers[$reg as usize] = f64::to_bits($x)
            };
        }
        loop {
            let step = &steps[*next];
            *next += 1;
            match *step {
                Step::Copy { to, x } => set!(int to, int!(x)),
                Step::Widen { to, x } => set!(to, int!(x) as f64),
                Step::Truncate { to, x } => set!(int to, double!(x) as i64),
                Step::Narrow { to, x } => set!(int to, checked_int(double!(x))?),
                Step::Unary { op, to, x } => set!(to, op.apply(double!(x))),
                Step::Binary { op, to, a, b } => set!(to, op.apply(double!(a), double!(b))),
                Step::OnInts { op, to, a, b } => set!(to, op.apply(int!(a) as f64, int!(b) as f64)),
                Step::Add { to, a, b } => set!(to, BinaryOp::Add.apply(double!(a), double!(b))),
                Step::Sub { to, a, b } => set!(to, BinaryOp::Sub.apply(double!(a), double!(b))),
                Step::Mul { to, a, b } => set!(to, BinaryOp::Mul.apply(double!(a), double!(b))),
                Step::AddInts { to, a, b } => set!(int to, BinaryOp::Add.on_ints(int!(a), int!(b))?),
                Step::SubInts { to, a, b } => set!(int to, BinaryOp::Sub.on_ints(int!(a), int!(b))?),
                Step::MulInts { to, a, b } => set!(int to, BinaryOp::Mul.on_ints(int!(a), int!(b))?),
                Step::Select { to, test, yes, no } => set!(int to, int!(if double!(test) != 0.0 { yes } else { no })),
                Step::Rows { to, matrix } => set!(int to, registers.values[matrix as usize].matrix()?.rows()),
                Step::Cols { to, matrix } => set!(int to, registers.values[matrix as usize].matrix()?.cols()),
                Step::GetCell { to, matrix, row, col } => {
                    set!(to, index::get_cell(registers.values[matrix as usize].matrix()?, int!(row), int!(col))?);
                }
                Step::SetCell { matrix, row, col, x } => match &mut registers.values[matrix as usize] {
                    Value::Matrix(matrix) => index::set_cell(matrix, int!(row), int!(col), double!(x))?,
                    other => _ = other.matrix()?,
                },
                Step::Drop { value } => registers.values[value as usize] = Value::Null,
                Step::Task { task } => {
                    self.check_cancelled()?;
                    registers.perform(self.cx, &code.tasks[task as usize], &mut self.scratch)?;
                    numbers = &mut registers.numbers;
                }
                Step::Jump { target } => *next = target as usize,
                Step::JumpUnless { test, target } if double!(test) == 0.0 => *next = target as usize,
                Step::JumpUnless { .. } => {}
                Step::Repeat { target } => {
                    self.check_cancelled()?;
                    self.laps += 1;
                    *next = target as usize;
                }
                Step::Count { counter, from, to, step } => {
                    let step = (step != Reg::MAX).then(|| int!(step));
                    registers.counters[counter as usize] = Counter::new(int!(from), int!(to), step)?;
                }
                Step::Next { counter, to, target } => {
                    if let Some(value) = registers.counters[counter as usize].next() {
                        self.check_cancelled()?;
                        self.laps += 1;
                        set!(int to, value);
                        *next = target as usize;
                    }
                }
                Step::Compiled { scalar_loop } => {
                    let scalar_loop = &code.scalar_loops[scalar_loop as usize];
                    if let Some(address) = scalar_loop.watch.address().or_else(|| self.report(scalar_loop)) {
                        let resume = self.run_compiled(address, scalar_loop, registers)?;
                        *next = resume.map_or(*next, |label| label as usize);
                        numbers = &mut registers.numbers;
                    }
                }
                Step::Advance => _ = self.progress().inspect(|progress| progress.advance(1)),
                Step::Begin { .. }
                | Step::End
                | Step::Call { .. }
                | Step::CallPart { .. }
                | Step::Return
                | Step::Fork { .. }
                | Step::Join { .. } => {
                    return Ok(*step);
                }
            }
        }
    }

    #[inline]
    fn report(&mut self, scalar_loop: &ScalarLoop) -> Option<Address> {
        if self.laps < LAPS_PER_REPORT && scalar_loop.watch.has_started() {
            return None;
        }
        self.program
            .tiers
            .poll(&scalar_loop.watch, take(&mut self.laps) * LAP_WORK, true, || scalar_loop.kernel.clone())
    }

    /// Runs the rest of the loop, and gives the step to go on from: its end, or one that is about to fail. Gives
    /// none if the VM must take the next iteration, as while one of the matrices is sparse.
    #[inline(never)]
    fn run_compiled(
        &self,
        address: Address,
        scalar_loop: &ScalarLoop,
        registers: &mut Registers,
    ) -> Result<Option<Label>> {
        let ScalarLoop { numbers, matrices, counter, is_marked, instructions, end, .. } = scalar_loop;
        let is_dense =
            |&(reg, _): &(Reg, bool)| matches!(&registers.values[reg as usize], Value::Matrix(x) if !x.is_sparse());
        if !matrices.iter().all(is_dense) {
            return Ok(None);
        }
        let mut held: SmallVec<[_; 8]> =
            matrices.iter().map(|&(reg, _)| take(&mut registers.values[reg as usize])).collect();
        let mut cells = SmallVec::<[_; 8]>::new();
        for (value, &(_, written)) in held.iter_mut().zip(matrices) {
            let Value::Matrix(x) = value else { unreachable!("it was found dense") };
            let shape = x.shape();
            if !written {
                let Storage::Dense(x) = x.storage() else { unreachable!("it was found dense") };
                cells.push(Cells::reading(x.values(), shape));
            } else {
                let Storage::Dense(x) = x.storage_mut()? else { unreachable!("it was found dense") };
                cells.push(Cells::writing(x.values_mut(), shape));
            }
        }
        let mut bits: SmallVec<[_; 64]> = numbers.iter().map(|&reg| registers.numbers[reg as usize]).collect();
        let progress = self.progress().filter(|_| *is_marked);
        let mut none = Counter::default();
        let rest = counter.map_or(&mut none, |counter| &mut registers.counters[counter as usize]);
        let mut share = rest.split_off(progress.map_or(u64::MAX, |_| rest.remaining() / PROGRESS_STEPS + MIN_SHARE));
        let (iterations, is_last) = (share.remaining(), rest.remaining() == 0);
        let failing = address.run(&mut bits, &mut cells, &mut share, self.cancelled);
        progress.inspect(|progress| progress.advance(iterations));
        drop(cells);
        numbers.iter().zip(bits).for_each(|(&reg, bits)| registers.numbers[reg as usize] = bits);
        matrices.iter().zip(held).for_each(|(&(reg, _), value)| registers.values[reg as usize] = value);
        self.check_cancelled()?;
        Ok(failing.checked_sub(1).map(|at| instructions[at as usize]).or(is_last.then_some(*end)))
    }
}
