//! What goes into a run, and what comes out.

use std::collections::BTreeMap;

use fusedml_runtime::interop::{CowMatrix, FromDml, Input, Row};
use fusedml_runtime::matrix::CsrView;
use fusedml_runtime::ndarray::{Array1, Array2, ArrayBase, ArrayView1, ArrayView2, Axis, RawData};
use fusedml_runtime::{Frame, List, Matrix, Result, Scalar, Value};

/// A value that a script can take as an input. Borrowed arrays are copied; one of one dimension is a column.
pub trait IntoValue {
    fn into_value(self) -> Result<Value>;
}

impl<S: RawData<Elem = f64>, D> IntoValue for &ArrayBase<S, D>
where
    ArrayBase<S, D>: Input<f64>,
{
    fn into_value(self) -> Result<Value> {
        Matrix::<f64>::copy_of(self).map(Value::Matrix)
    }
}

impl<A: Input<f64>> IntoValue for Row<A> {
    fn into_value(self) -> Result<Value> {
        Matrix::<f64>::copy_of(self).map(Value::Matrix)
    }
}

macro_rules! into_value {
    ($($($ty:ty),+: |$x:ident| $convert:expr;)*) => {$($(
        impl IntoValue for $ty {
            fn into_value(self) -> Result<Value> {
                let $x = self;
                Ok($convert.into())
            }
        }
    )+)*};
}

into_value! {
    Value, Scalar, Matrix, Frame, List, bool, i64, f64, &str, String: |x| x;
    &Value, &Matrix, &Frame, &List: |x| x.clone();
    i32, u32: |x| i64::from(x);
    usize: |x| i64::try_from(x).map_err(|cause| cause.to_string())?;
    Array2<f64>: |x| Matrix::try_from(x)?;
    Array1<f64>, Vec<f64>: |x| Matrix::try_from(Array1::from(x).insert_axis(Axis(1)))?;
    ArrayView1<'_, f64>, ArrayView2<'_, f64>, &[f64], &Vec<f64>, CsrView<'_, f64>: |x| Matrix::<f64>::copy_of(x)?;
}

/// The variables that a run left, and what it printed.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(super) values: BTreeMap<String, Value>,
    pub(super) printed: String,
}

impl Outputs {
    /// A matrix or a number, as an array, a `Vec`, a `Matrix` or a number. An array is a copy.
    pub fn get<R: FromDml<f64>>(&self, name: &str) -> Result<R> {
        convert(name, self.value(name)?.clone())
    }

    /// [`Self::get`] with no copy. The output is gone afterwards.
    pub fn take<R: FromDml<f64>>(&mut self, name: &str) -> Result<R> {
        self.value(name)?;
        convert(name, self.values.remove(name).unwrap_or_default())
    }

    /// An output of any type, such as a string, a frame or a list.
    pub fn value(&self, name: &str) -> Result<&Value> {
        self.values.get(name).ok_or_else(|| format!("there is no output `{name}`").into())
    }

    /// Empty unless the run was set up with [`Run::capture_print`](super::Run::capture_print).
    pub fn printed(&self) -> &str {
        &self.printed
    }
}

fn convert<R: FromDml<f64>>(name: &str, value: Value) -> Result<R> {
    let matrix = match value {
        Value::Matrix(x) => Ok(CowMatrix::owned(x)),
        other => other.to_double().map(CowMatrix::number),
    };
    matrix.and_then(R::from_dml).map_err(|error| format!("the output `{name}` cannot be converted: {error}").into())
}
