//! The variables of one call, and the instructions that box them.

use std::fmt::Write;
use std::mem::take;
use std::sync::Arc;

use fusedml_codegen::schedule::{Dynamic, Ty};
use fusedml_runtime::flow::Counter;
use fusedml_runtime::fused::{Leaf, Operand, Operands, Operator, Output};
use fusedml_runtime::{Context, Frame, List, Matrix, Result, Scalar, Value, dynamic};
use smallvec::SmallVec;

use super::code::{Action, Code, Reg, Source, Target, Task};

#[derive(Clone, Default)]
pub struct Registers {
    pub numbers: Vec<u64>,
    pub values: Vec<Value>,
    pub counters: Vec<Counter>,
}

/// Room for the arguments and results of a task, kept between tasks.
#[derive(Default)]
pub struct Scratch {
    pub args: Vec<Value>,
    results: Vec<Value>,
    outputs: Vec<Output>,
}

impl Registers {
    /// Makes registers that hold no values ready for a call.
    pub fn prepare(&mut self, code: &Code) {
        self.numbers.clone_from(&code.numbers);
        self.values.resize_with(code.values as usize, Value::default);
        self.counters.resize_with(code.counters as usize, Counter::default);
    }

    #[inline]
    pub fn double(&self, reg: Reg) -> f64 {
        f64::from_bits(self.numbers[reg as usize])
    }

    #[inline]
    pub fn int(&self, reg: Reg) -> i64 {
        self.numbers[reg as usize] as i64
    }

    #[inline]
    pub fn fetch(&mut self, source: &Source) -> Value {
        match *source {
            Source::Bool(reg) => (self.double(reg) != 0.0).into(),
            Source::Int(reg) => self.int(reg).into(),
            Source::Double(reg) => self.double(reg).into(),
            Source::Clone(reg) => self.values[reg as usize].clone(),
            Source::Move(reg) => take(&mut self.values[reg as usize]),
            Source::Const(ref value) => value.clone(),
        }
    }

    /// Converts the value if it is not of the target's type.
    #[inline]
    pub fn store(&mut self, Target { ty, reg }: Target, value: Value) -> Result<()> {
        let reg = reg as usize;
        match (ty, &value) {
            (Ty::Double, &Value::Scalar(Scalar::Double(x))) => self.numbers[reg] = x.to_bits(),
            (Ty::Int, &Value::Scalar(Scalar::Int(x))) => self.numbers[reg] = x as u64,
            (Ty::Value, _) | (Ty::Matrix, Value::Matrix(_)) => self.values[reg] = value,
            (Ty::Bool, _) => self.numbers[reg] = f64::from(bool::try_from(value)?).to_bits(),
            (Ty::Int, _) => self.numbers[reg] = i64::try_from(value)? as u64,
            (Ty::Double, _) => self.numbers[reg] = f64::try_from(value)?.to_bits(),
            (Ty::Str, _) => self.values[reg] = Arc::<str>::try_from(value)?.into(),
            (Ty::Matrix, _) => self.values[reg] = Matrix::try_from(value)?.into(),
            (Ty::Frame, _) => self.values[reg] = Frame::try_from(value)?.into(),
            (Ty::List, _) => self.values[reg] = List::try_from(value)?.into(),
        }
        Ok(())
    }

    /// Empties `values` into the targets.
    pub fn store_all(&mut self, targets: &[Target], values: &mut Vec<Value>) -> Result<()> {
        targets.iter().zip(values.drain(..)).try_for_each(|(&target, value)| self.store(target, value))
    }

    pub fn fetch_all(&mut self, sources: &[Source], values: &mut Vec<Value>) {
        values.extend(sources.iter().map(|source| self.fetch(source)));
    }

    #[inline(never)]
    pub fn perform(&mut self, cx: &Context, task: &Task, scratch: &mut Scratch) -> Result<()> {
        let _timer = task.site.as_ref().and_then(|site| cx.timer(site));
        let Scratch { args, results, outputs } = scratch;
        match &task.action {
            Action::Fused(operator, _) => return self.fused(cx, operator, task, outputs),
            Action::Transfer => {
                let value = self.fetch(&task.args[0]);
                return self.store(task.results[0], value);
            }
            Action::Concat => {
                let mut text = String::new();
                for source in &task.args {
                    let part = self.fetch(source);
                    if let Value::Scalar(Scalar::Str(part)) = &part {
                        fusedml_runtime::text::check_length(text.len() + part.len())?;
                    }
                    let _ = write!(text, "{}", part.scalar()?);
                }
                results.push(text.into());
            }
            Action::Dynamic(op) => {
                let mut args = task.args.iter().map(|source| self.fetch(source));
                results.push(apply(cx, *op, || args.next().unwrap_or_default())?);
            }
            Action::Builtin(adapter) => {
                self.fetch_all(&task.args, args);
                adapter(cx, args, results)?;
                args.clear();
            }
        }
        self.store_all(&task.results, results)
    }

    #[inline]
    fn fused(&mut self, cx: &Context, operator: &Operator, task: &Task, outputs: &mut Vec<Output>) -> Result<()> {
        if outputs.len() < task.results.len() {
            outputs.resize_with(task.results.len(), Output::default);
        }
        let outputs = &mut outputs[..task.results.len()];
        if operator.rerun(cx, &mut Arguments { registers: self, sources: &task.args }, outputs)? {
            for source in &task.args {
                if let Source::Move(reg) = *source {
                    self.clear(reg);
                }
            }
        } else {
            self.run_on_operands(cx, operator, task, outputs)?;
        }
        for (&Target { ty, reg }, output) in task.results.iter().zip(outputs) {
            if ty == Ty::Double {
                self.numbers[reg as usize] = output.take_scalar().to_bits();
            } else {
                let x = output.take_matrix();
                self.clear(reg);
                // With no old value to drop, the new one is written in place.
                std::mem::forget(std::mem::replace(&mut self.values[reg as usize], Value::Matrix(x)));
            }
        }
        Ok(())
    }

    #[inline]
    fn clear(&mut self, reg: Reg) {
        if !matches!(self.values[reg as usize], Value::Null) {
            self.values[reg as usize] = Value::Null;
        }
    }

    #[inline(never)]
    fn run_on_operands(
        &mut self,
        cx: &Context,
        operator: &Operator,
        task: &Task,
        outputs: &mut [Output],
    ) -> Result<()> {
        let mut operands = SmallVec::<[Operand; 8]>::new();
        // Moves come first, since nothing can leave the registers once one of them is borrowed.
        for source in &task.args {
            operands.push(match *source {
                Source::Double(reg) => Operand::Scalar(self.double(reg)),
                Source::Clone(_) => Operand::Scalar(0.0),
                _ => dynamic::into_operand(self.fetch(source))?,
            });
        }
        for (operand, source) in operands.iter_mut().zip(&task.args) {
            if let Source::Clone(reg) = *source {
                *operand = dynamic::operand(&self.values[reg as usize])?;
            }
        }
        operator.run(cx, &mut operands, outputs)
    }
}

/// The operands of a fused task, in their registers.
struct Arguments<'a> {
    registers: &'a mut Registers,
    sources: &'a [Source],
}

impl Operands<f64> for Arguments<'_> {
    #[inline]
    fn count(&self) -> usize {
        self.sources.len()
    }

    #[inline(always)]
    fn peek(&self, index: usize) -> Option<Leaf<'_, f64>> {
        let value = match self.sources[index] {
            Source::Bool(reg) | Source::Double(reg) => return Some(Leaf::Scalar(self.registers.double(reg))),
            Source::Int(reg) => return Some(Leaf::Scalar(self.registers.int(reg) as f64)),
            Source::Clone(reg) | Source::Move(reg) => &self.registers.values[reg as usize],
            Source::Const(ref value) => value,
        };
        match *value {
            Value::Matrix(ref x) if !x.is_sparse() => Some(x.into()),
            Value::Scalar(Scalar::Double(x)) => Some(Leaf::Scalar(x)),
            Value::Scalar(Scalar::Int(x)) => Some(Leaf::Scalar(x as f64)),
            _ => None,
        }
    }

    fn take_unshared(&mut self, index: usize) -> Option<Matrix> {
        let Source::Move(reg) = self.sources[index] else { return None };
        let value = &mut self.registers.values[reg as usize];
        let is_unshared = matches!(value, Value::Matrix(x) if !x.is_shared());
        if is_unshared && let Value::Matrix(x) = take(value) { Some(x) } else { None }
    }
}

fn apply(cx: &Context, op: Dynamic, mut arg: impl FnMut() -> Value) -> Result<Value> {
    match op {
        Dynamic::Unary(op) => dynamic::unary(cx, op, arg()),
        Dynamic::Binary(op) => dynamic::binary(cx, op, arg(), arg()),
        Dynamic::Select => dynamic::select(cx, arg(), arg(), arg()),
        Dynamic::Rows => dynamic::rows(cx, arg()),
        Dynamic::Cols => dynamic::cols(cx, arg()),
        Dynamic::Transpose => dynamic::transpose(cx, arg()),
        Dynamic::Scalar => dynamic::scalar(cx, arg()),
    }
}
