//! Runs fused plans.

use fusedml_kernel::Plan;

use crate::matrix::View;
use crate::{Context, Element, Error, Matrix, Result};

/// A plan with what its calls have learned. One serves a call site, from any number of threads.
pub struct Operator {
    plan: Plan,
}

pub enum Operand<'a, T: Element = f64> {
    Scalar(f64),
    Matrix(&'a Matrix<T>),
    /// A matrix at its last use: a result may be written over it.
    Owned(Matrix<T>),
    View(View<'a, T>),
}

#[derive(Clone, Debug)]
pub enum Output<T: Element = f64> {
    Scalar(f64),
    Matrix(Matrix<T>),
}

impl<T: Element> Default for Output<T> {
    fn default() -> Self {
        Self::Scalar(0.0)
    }
}

impl<T: Element> Output<T> {
    /// A scalar, or the first cell of a matrix that has one.
    #[inline]
    pub fn into_scalar(self) -> f64 {
        match self {
            Self::Scalar(x) => x,
            Self::Matrix(x) => x.get(0, 0).to_f64(),
        }
    }

    #[inline]
    pub fn into_matrix(self) -> Matrix<T> {
        match self {
            Self::Scalar(x) => Matrix::cell(T::from_f64(x)),
            Self::Matrix(x) => x,
        }
    }
}

impl Operator {
    pub fn new(plan: Plan) -> Self {
        Self { plan }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Computes one output for each of the plan's. An error names the failing [term](Error::term).
    pub fn run<T: Element>(&self, _: &Context, _inputs: &mut [Operand<T>], _outputs: &mut [Output<T>]) -> Result<()> {
        Err(Error::new("fused plans cannot run yet"))
    }
}
