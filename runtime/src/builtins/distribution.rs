//! Distribution functions and their inverses. As in SystemDS, an upper tail is 1 less the lower.

use std::f64::consts::SQRT_2;

use statrs::function::beta::ln_beta;
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::{gamma_lr, gamma_ur, ln_gamma};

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
            Self::Normal { mean, sd } => mean - sd * SQRT_2 * erfc_inv(2.0 * p),
            Self::Exponential { rate } => -(-p).ln_1p() / rate,
            Self::ChiSquared { df } => 2.0 * Family::Gamma(df / 2.0).quantile(p, 1.0 - p),
            Self::T { df } => {
                let outside = 2.0 * p.min(1.0 - p);
                (df * Family::Odds(0.5, df / 2.0).quantile(1.0 - outside, outside)).sqrt().copysign(p - 0.5)
            }
            Self::F { df1, df2 } => df2 / df1 * Family::Odds(df1 / 2.0, df2 / 2.0).quantile(p, 1.0 - p),
        })
    }
}

/// The gamma distribution, or that of the odds of a beta variable. The logarithm of either tail is concave in the
/// logarithm of the point, so iterations on those converge from afar.
#[derive(Clone, Copy)]
enum Family {
    Gamma(f64),
    Odds(f64, f64),
}

impl Family {
    /// The point with these probabilities below and above it, by Halley's method within a bracket. Where that fails, as
    /// when a tail underflows, it bisects the doubles in their order.
    fn quantile(self, below: f64, above: f64) -> f64 {
        const MOST_STEPS: usize = 16;
        /// The error after a step this short is about its cube.
        const LAST_STEP: f64 = 2e-6;
        if below == 0.0 || above == 0.0 {
            return below / above;
        }
        let (wanted, sign) = if below < above { (below, 1.0) } else { (above, -1.0) };
        let ln_norm = match self {
            Self::Gamma(shape) => ln_gamma(shape),
            Self::Odds(a, b) => ln_beta(a, b),
        };
        let (mut low, mut high) = (0.0, f64::INFINITY);
        let mut x = self.guess(-sign * SQRT_2 * erfc_inv(2.0 * wanted));
        for steps in 0.. {
            if !(low < x && x < high) || steps > MOST_STEPS {
                x = f64::from_bits(low.to_bits().midpoint(high.to_bits()));
                if x == low {
                    break;
                }
            }
            // With the logarithm of the density of ln x, and its derivative.
            let (tails, ln_density, bend) = match self {
                Self::Gamma(shape) => (gamma_tails(shape, x), shape * x.ln() - x, shape - x),
                Self::Odds(a, b) => (beta_tails(a, b, x), ln_beta_kernel(a, b, x), (a - b * x) / (1.0 + x)),
            };
            let tail = if below < above { tails.0 } else { tails.1 };
            let (miss, slope) = ((tail / wanted).ln(), sign * (ln_density - ln_norm).exp() / tail);
            *if sign * miss >= 0.0 { &mut high } else { &mut low } = x;
            let newton = -miss / slope;
            let step = newton / (1.0 + newton * (bend - slope) / 2.0).max(0.5);
            x += x * step.exp_m1();
            if miss.abs() < LAST_STEP && step.abs() < LAST_STEP {
                return x;
            }
        }
        high
    }

    /// About the point that lies as far out as `z` does in the standard normal distribution.
    fn guess(self, z: f64) -> f64 {
        // After Wilson and Hilferty, the cube root of a gamma variable is nearly normal.
        let gamma =
            |shape: f64, z: f64| shape * (1.0 - 1.0 / (9.0 * shape) + z / (3.0 * shape.sqrt())).max(0.1).powi(3);
        match self {
            Self::Gamma(shape) => gamma(shape, z),
            Self::Odds(a, b) => gamma(a, z * (b / (a + b)).sqrt()) / gamma(b, -z * (a / (a + b)).sqrt()),
        }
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
    (ln_beta_kernel(a, b, odds) - ln_beta(a, b)).exp() / (a * fraction)
}

/// The logarithm of `x^a (1 - x)^b`.
fn ln_beta_kernel(a: f64, b: f64, odds: f64) -> f64 {
    let ln_x = if odds < 1.0 { (odds / (1.0 + odds)).ln() } else { -(1.0 / odds).ln_1p() };
    a * ln_x - b * odds.ln_1p()
}
