//! Distribution functions and their inverses. As in SystemDS, an upper tail is 1 less the lower.

use statrs::function::beta::ln_beta;
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::{gamma_lr, gamma_ur};

use crate::kernel::scalar::JavaDouble;
use crate::{Context, Result, bail};

pub fn pnorm(_: &Context, x: f64, mean: f64, sd: f64, lower: bool) -> Result<f64> {
    Distribution::Normal { mean, sd }.tail(x, lower)
}

pub fn pexp(_: &Context, x: f64, rate: f64, lower: bool) -> Result<f64> {
    Distribution::Exponential { rate }.tail(x, lower)
}

pub fn pchisq(_: &Context, x: f64, df: f64, lower: bool) -> Result<f64> {
    Distribution::ChiSquared { df }.tail(x, lower)
}

pub fn pt(_: &Context, x: f64, df: f64, lower: bool) -> Result<f64> {
    Distribution::T { df }.tail(x, lower)
}

pub fn pf(_: &Context, x: f64, df1: f64, df2: f64, lower: bool) -> Result<f64> {
    Distribution::F { df1, df2 }.tail(x, lower)
}

pub fn qnorm(_: &Context, p: f64, mean: f64, sd: f64) -> Result<f64> {
    Distribution::Normal { mean, sd }.quantile(p)
}

pub fn qexp(_: &Context, p: f64, rate: f64) -> Result<f64> {
    Distribution::Exponential { rate }.quantile(p)
}

pub fn qchisq(_: &Context, p: f64, df: f64) -> Result<f64> {
    Distribution::ChiSquared { df }.quantile(p)
}

pub fn qt(_: &Context, p: f64, df: f64) -> Result<f64> {
    Distribution::T { df }.quantile(p)
}

pub fn qf(_: &Context, p: f64, df1: f64, df2: f64) -> Result<f64> {
    Distribution::F { df1, df2 }.quantile(p)
}

#[expect(clippy::too_many_arguments, reason = "these are DML's parameters")]
pub fn cdf(
    _: &Context,
    x: f64,
    name: &str,
    mean: f64,
    sd: f64,
    rate: f64,
    df: Option<f64>,
    df1: Option<f64>,
    df2: Option<f64>,
    lower: bool,
) -> Result<f64> {
    Distribution::named(name, [mean, sd, rate], [df, df1, df2])?.tail(x, lower)
}

#[expect(clippy::too_many_arguments, reason = "these are DML's parameters")]
pub fn icdf(
    _: &Context,
    p: f64,
    name: &str,
    mean: f64,
    sd: f64,
    rate: f64,
    df: Option<f64>,
    df1: Option<f64>,
    df2: Option<f64>,
) -> Result<f64> {
    Distribution::named(name, [mean, sd, rate], [df, df1, df2])?.quantile(p)
}

#[derive(Clone, Copy)]
enum Distribution {
    Normal { mean: f64, sd: f64 },
    Exponential { rate: f64 },
    ChiSquared { df: f64 },
    T { df: f64 },
    F { df1: f64, df2: f64 },
}

impl Distribution {
    fn named(name: &str, [mean, sd, rate]: [f64; 3], [df, df1, df2]: [Option<f64>; 3]) -> Result<Self> {
        let given = |value: Option<f64>, parameter| value.ok_or_else(|| format!("dist=\"{name}\" needs `{parameter}`"));
        Ok(match name.to_ascii_lowercase().as_str() {
            "normal" => Self::Normal { mean, sd },
            "exp" => Self::Exponential { rate },
            "chisq" => Self::ChiSquared { df: given(df, "df")? },
            "t" => Self::T { df: given(df, "df")? },
            "f" => Self::F { df1: given(df1, "df1")?, df2: given(df2, "df2")? },
            _ => bail!("`dist` must be \"normal\", \"exp\", \"chisq\", \"t\" or \"f\", not \"{name}\""),
        })
    }

    fn check(self) -> Result<()> {
        let positive = |name, value: f64, most: f64| {
            if !(value >= f64::MIN_POSITIVE && value <= most) {
                bail!("`{name}` must be above 0 and at most {}, not {}", JavaDouble(most), JavaDouble(value));
            }
            Ok(())
        };
        // The series take about as many terms as the square root of this.
        const MOST_DF: f64 = 1e10;
        match self {
            Self::Normal { sd, .. } => positive("sd", sd, f64::MAX),
            Self::Exponential { rate } => positive("rate", rate, f64::MAX),
            Self::ChiSquared { df } | Self::T { df } => positive("df", df, MOST_DF),
            Self::F { df1, df2 } => positive("df1", df1, MOST_DF).and(positive("df2", df2, MOST_DF)),
        }
    }

    fn tail(self, x: f64, lower: bool) -> Result<f64> {
        self.check()?;
        let below = self.tails(x).0;
        Ok(if lower { below } else { 1.0 - below })
    }

    /// The probabilities below and above `x`. The smaller is accurate however small it is.
    fn tails(self, x: f64) -> (f64, f64) {
        let symmetric = |x: f64, (_, outside): (f64, f64)| match x < 0.0 {
            true => (outside / 2.0, 1.0 - outside / 2.0),
            false => (1.0 - outside / 2.0, outside / 2.0),
        };
        match self {
            Self::Normal { mean, sd } => symmetric(x - mean, gamma_tails(0.5, ((x - mean) / sd).powi(2) / 2.0)),
            Self::Exponential { .. } if x <= 0.0 => (0.0, 1.0),
            Self::Exponential { rate } => (-(-rate * x).exp_m1(), (-rate * x).exp()),
            Self::ChiSquared { df } => gamma_tails(df / 2.0, x / 2.0),
            Self::T { df } => symmetric(x, beta_tails(0.5, df / 2.0, x * x / df)),
            Self::F { df1, df2 } => beta_tails(df1 / 2.0, df2 / 2.0, x * df1 / df2),
        }
    }

    fn quantile(self, p: f64) -> Result<f64> {
        self.check()?;
        if !(0.0..=1.0).contains(&p) && !p.is_nan() {
            bail!("the probability must be from 0 to 1, not {}", JavaDouble(p));
        }
        Ok(match self {
            _ if p.is_nan() => p,
            Self::Normal { mean, sd } => mean - sd * std::f64::consts::SQRT_2 * erfc_inv(2.0 * p),
            Self::Exponential { rate } => -(-p).ln_1p() / rate,
            Self::T { .. } if p < 0.5 => -self.search(0.5, p),
            Self::T { .. } if p == 0.5 => 0.0,
            _ if p == 0.0 => 0.0,
            _ => self.search(p, 1.0 - p),
        })
    }

    /// The positive point with these probabilities below and above it, by bisection of the doubles in their order.
    fn search(self, below: f64, above: f64) -> f64 {
        let (mut low, mut high) = (0, f64::INFINITY.to_bits());
        while above > 0.0 && high - low > 1 {
            let middle = low.midpoint(high);
            let tails = self.tails(f64::from_bits(middle));
            let reached = if below < above { tails.0 >= below } else { tails.1 <= above };
            *if reached { &mut high } else { &mut low } = middle;
        }
        f64::from_bits(high)
    }
}

/// Both tails of the gamma distribution.
fn gamma_tails(shape: f64, x: f64) -> (f64, f64) {
    match x {
        _ if x.is_nan() => (x, x),
        ..=0.0 => (0.0, 1.0),
        f64::INFINITY => (1.0, 0.0),
        _ if x < shape => with_rest(gamma_lr(shape, x)),
        _ => swapped(with_rest(gamma_ur(shape, x))),
    }
}

/// Both tails of the beta distribution, at the point with these odds.
fn beta_tails(a: f64, b: f64, odds: f64) -> (f64, f64) {
    match odds {
        _ if odds.is_nan() => (odds, odds),
        ..=0.0 => (0.0, 1.0),
        f64::INFINITY => (1.0, 0.0),
        _ if odds < (a + 1.0) / (b + 1.0) => with_rest(beta_below(a, b, odds)),
        _ => swapped(with_rest(beta_below(b, a, 1.0 / odds))),
    }
}

fn with_rest(p: f64) -> (f64, f64) {
    (p, 1.0 - p)
}

fn swapped((a, b): (f64, f64)) -> (f64, f64) {
    (b, a)
}

/// The lower tail, for a point below the mean, by Lentz's method for its continued fraction. That of statrs stops after
/// 140 terms, too few for 100,000 degrees of freedom.
fn beta_below(a: f64, b: f64, odds: f64) -> f64 {
    const MOST_TERMS: u32 = 1 << 20;
    let (x, nonzero) = (odds / (1.0 + odds), |x: f64| if x == 0.0 { 1e-300 } else { x });
    let (mut fraction, mut ahead, mut behind) = (1.0, 1.0, 0.0);
    for k in 1..MOST_TERMS {
        let (m, at) = (f64::from(k / 2), a + f64::from(k));
        let term = x * if k % 2 == 0 { m * (b - m) } else { -(a + m) * (a + b + m) } / ((at - 1.0) * at);
        (ahead, behind) = (nonzero(1.0 + term / ahead), 1.0 / nonzero(1.0 + term * behind));
        fraction *= ahead * behind;
        if k % 2 == 1 && (ahead * behind - 1.0).abs() <= 2.0 * f64::EPSILON {
            break;
        }
    }
    let ln_x = if odds < 1.0 { x.ln() } else { -(1.0 / odds).ln_1p() };
    (a * ln_x - b * odds.ln_1p() - ln_beta(a, b)).exp() / (a * fraction)
}
